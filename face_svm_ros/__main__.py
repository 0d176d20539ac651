"""Makes `python -m face_svm_ros` equivalent to `face-svm`."""

from face_svm_ros.cli import main

if __name__ == "__main__":
    main(prog_name="face-svm")
