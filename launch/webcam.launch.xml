<?xml version="1.0"?>
<!-- A quick start without a camera driver: a webcam or a video, and a window with the result. -->
<launch>
  <arg name="source" default="0"
       description="A webcam index, a video, a directory of frames or a bag"/>
  <arg name="loop" default="true" description="Restart a recording at its end"/>
  <arg name="window" default="true" description="Show the annotated image in a window"/>
  <arg name="viewer" default="true" description="Start the viewer"/>

  <!-- The include below changes `viewer` for the rest of this file. -->
  <let name="start_viewer" value="$(var viewer)"/>
  <include file="$(find-pkg-share face_svm_ros)/launch/faces.launch.xml">
    <arg name="single_node" value="true"/>
    <arg name="viewer" value="false"/>
  </include>

  <group>
    <push_ros_namespace namespace="$(var namespace)"/>
    <set_parameters_from_file filename="$(var params_file)"/>
    <set_remap from="image" to="$(var image)"/>
    <set_remap from="camera_info" to="$(var camera_info)"/>
    <node pkg="face_svm_ros" exec="camera_node" name="camera" output="screen"
          on_exit="shutdown">
      <param name="source" value="$(var source)" type="str"/>
      <param name="loop" value="$(var loop)" type="bool"/>
    </node>
    <node pkg="face_svm_ros" exec="viewer_node" name="viewer" output="screen"
          on_exit="shutdown" if="$(var start_viewer)">
      <param name="window" value="$(var window)" type="bool"/>
    </node>
  </group>
</launch>
