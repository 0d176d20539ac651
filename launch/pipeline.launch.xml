<?xml version="1.0"?>
<!-- The four stages in one node: the same results for less CPU. -->
<launch>
  <include file="$(find-pkg-share face_svm_ros)/launch/faces.launch.xml">
    <arg name="single_node" value="true"/>
  </include>
</launch>
