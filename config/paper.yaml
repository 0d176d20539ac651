# The recipes of Li, Gong and Liddell and of Karthik and Rajagopalan: see docs/papers.md.
# For comparison only. It is slow, detects one face, and gives strangers the nearest enrolled name.
/**:
  ros__parameters:
    recipe: paper
    recogniser: paper
    min_face: 100  # pose regression runs on every window, so small faces take seconds
    sweep_frames: 1
    skin_only: true
    max_pose_change: 20.0
    max_faces: 1
    coast_time: 0.0
    learn_background: never  # `always` adds Karthik and Rajagopalan's step to still images
