add_executable(dlock_bench contenders.cpp main.cpp workloads.cpp)
target_link_libraries(dlock_bench PRIVATE dlock_test_support PkgConfig::dlock_hiredis)
dlock_set_warnings(dlock_bench)

# Only that it runs, and that its exclusion check holds. No speed is asserted.
foreach(store redis redlock zk etcd postgres mariadb)
  add_test(NAME bench.${store} COMMAND dlock_bench 0.05 1 ${store})
  set_tests_properties(bench.${store} PROPERTIES TIMEOUT 120 RUN_SERIAL ON)
endforeach()
