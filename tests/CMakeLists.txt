add_library(dlock_test_support STATIC
  support/files.cpp
  support/port.cpp
  support/process.cpp
  support/redis_server.cpp
  support/waiting.cpp)
target_include_directories(dlock_test_support PUBLIC .)
target_link_libraries(dlock_test_support PUBLIC dlock_internal PRIVATE PkgConfig::dlock_hiredis)
