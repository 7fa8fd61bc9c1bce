cmake_minimum_required(VERSION 3.20)
project(cuda_user CXX)

find_package(credal_fast REQUIRED COMPONENTS cuda)

add_executable(cuda_user main.cpp)
target_link_libraries(cuda_user PRIVATE credal_fast::cuda)
