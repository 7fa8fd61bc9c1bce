cmake_minimum_required(VERSION 3.20)
project(drift_example CXX)

find_package(credal_fast REQUIRED)

add_executable(drift drift.cpp)
target_link_libraries(drift PRIVATE credal_fast::credal_fast)
