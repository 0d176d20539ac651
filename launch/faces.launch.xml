<?xml version="1.0"?>
<!-- The four nodes, signals, the viewer and tf. The other launch files include this one, and take its arguments. -->
<launch>
  <arg name="namespace" default="" description="Namespace of the nodes and their topics"/>
  <arg name="image" default="image" description="The camera's Image or CompressedImage topic"/>
  <arg name="camera_info" default="camera_info" description="The camera's CameraInfo topic"/>
  <arg name="depth" default="depth" description="A depth topic, raw or compressedDepth"/>
  <arg name="params_file" default="$(find-pkg-share face_svm_ros)/config/default.yaml"
       description="Parameters of all the nodes"/>
  <arg name="use_sim_time" default="false" description="Take the time from /clock"/>
  <arg name="single_node" default="false" description="Run the four stages in the single node `pipeline`"/>
  <arg name="camera_side" default="true"
       description="Start the nodes that read the image: segmentation and the viewer"/>
  <arg name="compute_side" default="true"
       description="Start the other nodes, which may run on another computer"/>
  <arg name="signals" default="true"
       description="Start the signals node, which is idle without subscribers. `pipeline` includes it"/>
  <arg name="viewer" default="true" description="Start the viewer"/>
  <arg name="tf" default="true" description="Broadcast the faces on /tf"/>
  <arg name="vision" default="false" description="Publish the faces as vision_msgs too"/>

  <include file="$(find-pkg-share face_svm_ros)/launch/shutdown_on_input_error.launch.py"/>

  <group>
    <push_ros_namespace namespace="$(var namespace)"/>
    <set_parameters_from_file filename="$(var params_file)"/>
    <set_parameter name="use_sim_time" value="$(var use_sim_time)"/>
    <set_parameter name="compress_regions" value="true" unless="$(var compute_side)"/>
    <set_remap from="image" to="$(var image)"/>
    <set_remap from="camera_info" to="$(var camera_info)"/>
    <set_remap from="depth" to="$(var depth)"/>

    <node pkg="face_svm_ros" exec="pipeline_node" name="pipeline" output="screen"
          respawn="true" respawn_delay="1.0" if="$(var single_node)"/>
    <group unless="$(var single_node)">
      <node pkg="face_svm_ros" exec="segmentation_node" name="segmentation" output="screen"
            respawn="true" respawn_delay="1.0" if="$(var camera_side)"/>
      <node pkg="face_svm_ros" exec="pose_node" name="pose" output="screen"
            respawn="true" respawn_delay="1.0" if="$(var compute_side)"/>
      <node pkg="face_svm_ros" exec="detection_node" name="detection" output="screen"
            respawn="true" respawn_delay="1.0" if="$(var compute_side)"/>
      <node pkg="face_svm_ros" exec="recognition_node" name="recognition" output="screen"
            respawn="true" respawn_delay="1.0" if="$(var compute_side)"/>
      <node pkg="face_svm_ros" exec="signals_node" name="signals" output="screen"
            respawn="true" respawn_delay="1.0" if="$(and $(var signals) $(var compute_side))"/>
    </group>
    <node pkg="face_svm_ros" exec="viewer_node" name="viewer" output="screen"
          respawn="true" respawn_delay="1.0" if="$(and $(var viewer) $(var camera_side))"/>
    <node pkg="face_svm_ros" exec="tf_node" name="tf" output="screen"
          respawn="true" respawn_delay="1.0" if="$(and $(var tf) $(var compute_side))"/>
    <node pkg="face_svm_ros" exec="vision_node" name="vision" output="screen"
          respawn="true" respawn_delay="1.0" if="$(and $(var vision) $(var compute_side))"/>
  </group>
</launch>
