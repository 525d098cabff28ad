# A user's project. It gets dlock from the repository DLOCK_GIT or the folder DLOCK_SOURCE, if one is
# given, and otherwise finds the installed package.
cmake_minimum_required(VERSION 3.16)
project(user LANGUAGES CXX)

if(DLOCK_GIT)
  include(FetchContent)
  FetchContent_Declare(dlock GIT_REPOSITORY ${DLOCK_GIT} GIT_TAG ${DLOCK_COMMIT})
  FetchContent_MakeAvailable(dlock)
elseif(DLOCK_SOURCE)
  add_subdirectory(${DLOCK_SOURCE} dlock)
else()
  find_package(dlock REQUIRED)
endif()

add_executable(user user.cpp)
target_link_libraries(user PRIVATE dlock::dlock)
