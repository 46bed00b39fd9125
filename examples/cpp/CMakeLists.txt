cmake_minimum_required(VERSION 3.18)
project(run_package CXX)

# Releases, conda packages and Android archives each lay onnxruntime out in their own way.
find_path(ORT_INCLUDE onnxruntime_cxx_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session headers REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)
find_path(JSON_INCLUDE nlohmann/json.hpp REQUIRED)

add_executable(run_package main.cpp)
target_compile_features(run_package PRIVATE cxx_std_17)
target_include_directories(run_package SYSTEM PRIVATE ${ORT_INCLUDE} ${JSON_INCLUDE})
target_link_libraries(run_package PRIVATE ${ORT_LIBRARY})
