<?xml version="1.0"?>
<!-- A pan-tilt head that follows faces. -->
<launch>
  <arg name="joint_states" default="/joint_states" description="The robot's JointState topic"/>
  <arg name="joint_trajectory" default="/head_controller/joint_trajectory"
       description="The command topic of the head's trajectory controller"/>
  <arg name="joint_commands" default="/head_controller/commands"
       description="The command topic of its forward position controller, if it has one instead"/>
  <arg name="single_node" default="true" description="Run the four stages in the single node `pipeline`"/>

  <include file="$(find-pkg-share face_svm_ros)/launch/faces.launch.xml"/>

  <group>
    <push_ros_namespace namespace="$(var namespace)"/>
    <set_parameters_from_file filename="$(var params_file)"/>
    <set_parameter name="use_sim_time" value="$(var use_sim_time)"/>
    <node pkg="face_svm_ros" exec="head_node" name="head" output="screen"
          respawn="true" respawn_delay="1.0">
      <remap from="joint_states" to="$(var joint_states)"/>
      <remap from="joint_trajectory" to="$(var joint_trajectory)"/>
      <remap from="joint_commands" to="$(var joint_commands)"/>
    </node>
  </group>
</launch>
