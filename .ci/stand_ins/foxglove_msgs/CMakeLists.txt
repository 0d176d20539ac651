cmake_minimum_required(VERSION 3.21)
project(foxglove_msgs)
include(../messages.cmake)
