cmake_minimum_required(VERSION 3.22)
project(describe_checkpoint LANGUAGES CXX)

find_package(gpudiff REQUIRED)
add_executable(describe_checkpoint describe_checkpoint.cpp)
target_link_libraries(describe_checkpoint PRIVATE gpudiff::gpudiff)
