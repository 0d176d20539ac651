# Every parameter at its default. `/**` matches all nodes, in any namespace.
# Copy this file, keep what you change, and launch with params_file:=YOUR_COPY.
/**:
  ros__parameters:

    # ---- every node
    # Configure and activate at startup. Set it to false for a lifecycle manager.
    autostart: true

    # ---- segmentation, pipeline, anonymizer
    # Maximum rate at which images are processed; the newest is taken. 0: no limit. (0 to 1000 Hz)
    max_rate: 0.0

    # ---- segmentation, pipeline
    # Minimum face height to detect. Halving it quadruples the cost of the scan. (16 to 4000 px)
    min_face: 40
    # Number of frames over which one scan of the whole image is spread. Fewer frames detect new
    # faces sooner and use more CPU. (1 to 100)
    sweep_frames: 9
    # Scan regions without motion less often.
    use_motion: true
    # Scan moving skin-colored regions first.
    use_skin: true
    # Scan only skin-colored regions, as Li et al. did. Misses faces under colored light.
    skin_only: false

    # ---- segmentation
    # Time after which a waiting image resets the stream if the last one has no tracks yet. (0.05 to
    # 60 s)
    tracks_timeout: 1.0
    # Send `regions` as lossless PNG: about half the bytes, for more CPU.
    compress_regions: false

    # ---- pose, detection, recognition, signals, pipeline, anonymizer
    # Directory of models trained with `face-svm train`. Empty: the shipped models.
    models: ""

    # ---- pose, detection, recognition, signals, pipeline
    # `paper` selects the detector of Li et al., for comparison. It is much slower and less
    # accurate. (default, paper)
    recipe: "default"

    # ---- pose, pipeline, anonymizer, head
    # Counterclockwise rotation of upright faces in the image, for a camera mounted sideways or
    # upside down. (0, 90, 180, 270 deg)
    camera_roll: 0

    # ---- pose, pipeline
    # Pose Change Smoothing: a candidate whose pose differs from its track's by more than this per
    # 1/30 s is rejected. 180 disables the check. (1 to 180 deg)
    max_pose_change: 30.0
    # In still images and other full scans, also look for sideways faces that are under twice
    # min_face, or beside an upright face. That takes more CPU.
    thorough_scan: false

    # ---- detection, pipeline
    # Score threshold for reporting a new face. Lower values raise recall and false positives. (0 to
    # 1)
    min_score: 0.5
    # Maximum number of faces reported per image. (1 to 1024)
    max_faces: 256
    # How long a track is kept after its last detection. (0 to 10 s)
    coast_time: 0.4
    # When to learn the scene's static clutter and suppress detections on it. A low-scoring face
    # that is completely motionless is learned too. `always` includes still images. (never, streams,
    # always)
    learn_background: "never"

    # ---- recognition, pipeline
    # Horizontal field of view, used while there is no calibrated `camera_info`. (1 to 170 deg)
    field_of_view: 60.0
    # The image is already undistorted, so `camera_info`'s P matrix applies.
    rectified: false
    # A head that points within this angle of the camera counts as looking at it. (0 to 90 deg)
    look_angle: 20.0
    # `paper` is Li et al.'s closed-set identification, for comparison only: it gives every frontal
    # face the nearest enrolled name, strangers included. (default, paper)
    recogniser: "default"
    # Added to the score that a face needs for a name. Above 0, fewer people are named, rightly or
    # wrongly; below 0, more. (-0.3 to 1)
    match_margin: 0.0
    # Store new views of enrolled people who match with a wide margin. This stores faces without
    # asking; `face-svm forget --learned` removes them.
    update_gallery: false
    # A face stays undecided, and does not arrive, until its `live` signal is true. That stops a
    # printed photograph, but not a replayed video. Nobody is named in a still image.
    require_live: false
    # Time without a detection after which a person has left. (0 to 3600 s)
    leave_after: 3.0
    # Time for which a stranger's embedding stays in memory after leaving, so that they get the same
    # id on returning. (0 to 86400 s)
    remember_strangers: 300.0
    # Advertise the action and services that enroll, list, rename and forget people.
    gallery_services: true

    # ---- recognition, pipeline, anonymizer
    # Path of the gallery file. Empty: $ROS_HOME/face_svm_ros/gallery.db.
    gallery: ""

    # ---- presence
    # The namespaces of the cameras' recognition nodes, separated by commas.
    cameras: ""

    # ---- viewer
    # Show the annotated image in a window too.
    window: false
    # Subscribe to `face_signals` and draw them, while the annotated image is in use.
    draw_signals: true

    # ---- anonymizer
    # The enrolled person who stays visible while identified. Empty: nobody.
    keep: ""
    # Minimum face height to search for. Doubling it about quarters the CPU time. (16 to 4000 px)
    mask_min_face: 20
    # Score from which a possible face is masked. Lower values mask more faces and background. (0 to
    # 0.5)
    mask_min_score: 0.02
    # Delay of the anonymized images, in which a face is also masked before its first detection. Use
    # 0.5 for recording. (0 to 1 s)
    look_ahead: 0.0

    # ---- hri
    # Prefix of face ids, letters only. Give each camera its own.
    id_prefix: "f"

    # ---- head, head_simulator
    # Name of the pan joint.
    pan_joint: "head_pan_joint"
    # Name of the tilt joint.
    tilt_joint: "head_tilt_joint"
    # 1 if a positive pan turns the head to its left. (1, -1)
    pan_sign: 1
    # 1 if a positive tilt turns the head down. (1, -1)
    tilt_sign: 1
    # The camera turns with the head. Otherwise it is fixed to the base.
    camera_on_head: true

    # ---- head
    # Target selection: the nearest face, the nearest that looks at the camera, the nearest that
    # speaks, `person` or `track`. `none` stops the head at its current position. (nearest, looking,
    # speaking, person, track, none)
    follow: "nearest"
    # The name or person id to follow when `follow` is `person`.
    person: ""
    # The track id, long or short, to follow when `follow` is `track`.
    track: 0
    # Command a trajectory controller on `joint_trajectory`, or a forward position controller on
    # `joint_commands`. (trajectory, position)
    controller: "trajectory"
    # Rate of `joint_commands`. (10 to 500 Hz)
    command_rate: 50.0
    # Time for which another face must be the better target before the head switches to it. (0 to 60
    # s)
    switch_time: 1.0
    # Lower limit of the pan joint. (-6.28319 to 6.28319 rad)
    pan_min: -1.2
    # Upper limit of the pan joint. (-6.28319 to 6.28319 rad)
    pan_max: 1.2
    # Pan position when there is no target. (-6.28319 to 6.28319 rad)
    pan_rest: 0.0
    # The pan joint has no end stops, so its limits repeat every revolution.
    pan_continuous: false
    # Lower limit of the tilt joint. (-6.28319 to 6.28319 rad)
    tilt_min: -0.5
    # Upper limit of the tilt joint. (-6.28319 to 6.28319 rad)
    tilt_max: 0.5
    # Tilt position when there is no target. (-6.28319 to 6.28319 rad)
    tilt_rest: 0.0
    # The tilt joint has no end stops, so its limits repeat every revolution.
    tilt_continuous: false
    # Maximum speed of each joint. (0.01 to 20 rad/s)
    max_speed: 1.5
    # Pointing error below which the head does not move. (0 to 1 rad)
    dead_band: 0.025
    # Delay of the joints behind their commands. A moving face is extrapolated by this time. (0 to 1
    # s)
    motor_lag: 0.08
    # Time without a target until the head returns to rest. (0 to 86400 s)
    rest_after: 3.0
    # Maximum age of the faces and joint states that may start a move. (0.01 to 10 s)
    max_age: 0.5
    # Camera offset forward of the head's pivot. (-10 to 10 m)
    camera_x: 0.0
    # Camera offset to the left of the pivot. (-10 to 10 m)
    camera_y: 0.0
    # Camera offset above the pivot. (-10 to 10 m)
    camera_z: 0.0
    # Camera mounting yaw, positive to the left. (-6.28319 to 6.28319 rad)
    camera_yaw: 0.0
    # Camera mounting pitch, positive downward. (-6.28319 to 6.28319 rad)
    camera_pitch: 0.0

    # ---- head_simulator
    # Panoramic image or video to view. Empty: the demo's portraits.
    scene: ""
    # Horizontal angle that the scene covers. (10 to 360 deg)
    scene_width: 180.0
    # The simulated camera's field of view. (10 to 140 deg)
    view_width: 80.0
    # Delay from capturing an image to publishing it. (0 to 2 s)
    image_delay: 0.1
    # Mean offset of an image's stamp after its capture time. (-1 to 1 s)
    stamp_error: 0.0
    # Standard deviation of the stamp error. (0 to 0.1 s)
    stamp_jitter: 0.0
    # Time by which a joint reading is older than its stamp. (0 to 1 s)
    joint_delay: 0.0
    # Time constant of the simulated motors. (0.001 to 2 s)
    simulated_lag: 0.08

    # ---- camera
    # A webcam index in quotes, a video, a directory of frames or a bag.
    source: "0"
    # The image topic in a bag that has several.
    source_topic: ""
    # The bag's depth topic. Empty: none.
    source_depth: ""
    # The images' `frame_id`. Empty: a bag's own, or `camera_optical_frame`.
    frame_id: ""
    # Restart at the end of the source. Otherwise the node exits.
    loop: false
    # Playback speed; 1 is real time. 0 waits for each frame's faces, so none is dropped. (0 to 100)
    speed: 1.0
    # Keep the recorded stamps and publish them on `/clock`.
    publish_clock: false
    # A new bag to record `faces` in. Empty: none.
    record: ""
