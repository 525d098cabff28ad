# A user's project, built against the installed package.
cmake_minimum_required(VERSION 3.16)
project(user LANGUAGES CXX)
find_package(dlock REQUIRED)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE dlock::dlock)
