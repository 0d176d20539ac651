<?xml version="1.0"?>
<!-- The closed loop with no hardware: a simulated head follows a face. -->
<launch>
  <arg name="scene" default="" description="A panoramic image or video. Empty: the demo's portraits"/>

  <include file="$(find-pkg-share face_svm_ros)/launch/head.launch.xml">
    <arg name="joint_states" value="joint_states"/>
    <arg name="joint_trajectory" value="joint_trajectory"/>
    <arg name="joint_commands" value="joint_commands"/>
  </include>

  <group>
    <push_ros_namespace namespace="$(var namespace)"/>
    <set_parameters_from_file filename="$(var params_file)"/>
    <set_parameter name="use_sim_time" value="$(var use_sim_time)"/>
    <set_remap from="image" to="$(var image)"/>
    <set_remap from="camera_info" to="$(var camera_info)"/>
    <node pkg="face_svm_ros" exec="head_simulator_node" name="head_simulator" output="screen"
          on_exit="shutdown">
      <param name="scene" value="$(var scene)" type="str"/>
    </node>
  </group>
</launch>
