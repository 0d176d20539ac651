<?xml version="1.0"?>
<!-- Plays a bag through the nodes on simulated time, records faces, and ends with the bag. -->
<launch>
  <arg name="bag" description="The bag, video or directory of frames to play"/>
  <arg name="topic" default="" description="Its image topic, if it has several"/>
  <arg name="depth_topic" default="" description="Its depth topic. Empty: none"/>
  <arg name="output" default="" description="A new bag to record faces in. Empty: none"/>
  <arg name="speed" default="0.0"
       description="1 is real time. 0 waits for each frame's faces, so that none is dropped"/>
  <arg name="loop" default="false" description="Restart at the end"/>

  <include file="$(find-pkg-share face_svm_ros)/launch/faces.launch.xml">
    <arg name="use_sim_time" value="true"/>
  </include>

  <group>
    <push_ros_namespace namespace="$(var namespace)"/>
    <set_parameters_from_file filename="$(var params_file)"/>
    <set_remap from="image" to="$(var image)"/>
    <set_remap from="camera_info" to="$(var camera_info)"/>
    <set_remap from="depth" to="$(var depth)"/>
    <node pkg="face_svm_ros" exec="camera_node" name="camera" output="screen"
          on_exit="shutdown">
      <param name="source" value="$(var bag)" type="str"/>
      <param name="source_topic" value="$(var topic)" type="str"/>
      <param name="source_depth" value="$(var depth_topic)" type="str"/>
      <param name="record" value="$(var output)" type="str"/>
      <param name="speed" value="$(var speed)" type="float"/>
      <param name="loop" value="$(var loop)" type="bool"/>
      <param name="publish_clock" value="true" type="bool"/>
    </node>
  </group>
</launch>
