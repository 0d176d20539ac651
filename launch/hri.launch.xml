<?xml version="1.0"?>
<!-- In place of hri_face_detect and hri_face_identification. It needs hri_msgs. -->
<launch>
  <arg name="single_node" default="true" description="Run the four stages in the single node `pipeline`"/>

  <include file="$(find-pkg-share face_svm_ros)/launch/faces.launch.xml"/>

  <group>
    <push_ros_namespace namespace="$(var namespace)"/>
    <set_parameters_from_file filename="$(var params_file)"/>
    <set_parameter name="use_sim_time" value="$(var use_sim_time)"/>
    <set_remap from="image" to="$(var image)"/>
    <node pkg="face_svm_ros" exec="hri_node" name="hri" output="screen"
          respawn="true" respawn_delay="1.0"/>
  </group>
</launch>
