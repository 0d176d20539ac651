# The newest Python that ROS has wheels for, if it is installed.
PYTHON ?= $(shell command -v python$(file < .python-version) || echo python3)
VENV ?= .venv

# What the build generates, compiles or copies. Other Python files are used where they are.
BUILT_FROM := pyproject.toml setup.py CMakeLists.txt package.xml face_svm_ros/svm/loops.py \
	$(wildcard action/* cmake/* config/* launch/* msg/* scripts/* srv/*)

# A sourced ROS distribution would get mixed up with the wheels.
unexport AMENT_PREFIX_PATH CMAKE_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: venv demo test lint

venv: $(VENV)/installed

demo: venv
	$(VENV)/bin/face-svm demo

test: venv
	$(VENV)/bin/pytest $(TESTS)

lint: venv
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(VENV)/installed: $(BUILT_FROM)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@
