"""pip's entry point: compiles the loops and, where there are ROS wheels, runs CMakeLists.txt."""

import os
import platform
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext

NAME = "face_svm_ros"
SOURCE_DIRECTORY = Path(__file__).parent.resolve()


class BuildWithInterfaces(build_ext):
    def run(self):
        self.cython_c_in_temp = True
        super().run()
        ament = next(iter(distributions(name="ros-ament-cmake")), None)
        if ament:
            # <prefix>/lib/pythonX.Y/site-packages; under pip's isolation this is not sys.prefix.
            self.copy_build_outputs(self.run_cmake(Path(ament.locate_file("")).parents[2]))

    def run_cmake(self, ros):
        build = Path(self.build_temp).resolve() / "cmake"
        stage = build / "stage"
        shutil.rmtree(build, ignore_errors=True)  # its cache names a deleted build environment
        environment = {**os.environ, "AMENT_PREFIX_PATH": str(ros), "CMAKE_PREFIX_PATH": str(ros)}
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_INSTALL_PREFIX": stage,
            "BUILD_TESTING": "OFF",
            "INSTALL_PYTHON": "OFF",
            "Python3_EXECUTABLE": sys.executable,
        }
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        for arguments in (
            ["-S", SOURCE_DIRECTORY, "-B", build, "-GNinja", *definitions],
            ["--build", build, "--target", "install"],
        ):
            subprocess.run(["cmake", *arguments], check=True, env=environment)
        return stage

    def copy_build_outputs(self, stage):
        (generated,) = (path.parents[1] for path in stage.glob(f"**/{NAME}/msg/__init__.py"))
        package = (SOURCE_DIRECTORY if self.editable_mode else Path(self.build_lib)) / NAME
        for path in (*generated.glob("*.so"), *generated.glob("*/*.py")):
            target = package / path.relative_to(generated)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # a running node may have the old library mapped
            shutil.copy(path, target)
        # Libraries, executables, launch files and the ament index go in the environment's prefix.
        for pattern in ("lib/*.so", f"lib/{NAME}/*", "share/**/*", "include/**/*"):
            for path in filter(Path.is_file, stage.glob(pattern)):
                directory = path.parent.relative_to(stage)
                self.distribution.data_files.append((str(directory), [str(path)]))


class WithEditableData(Distribution):
    def has_data(self):  # setuptools asks this before it puts data_files in an editable install
        return True


def create_loops_extension(package, *extra_flags):
    flags = [*(SOURCE_DIRECTORY / "cmake" / "loops.flags").read_text().split(), *extra_flags]
    return Extension(f"{NAME}.{package}.loops", [f"{NAME}/svm/loops.py"], extra_compile_args=flags)


extensions = [create_loops_extension("svm")]
if platform.machine() == "x86_64":
    extensions.append(create_loops_extension("svm.avx2", "-mavx2"))

setup(
    distclass=WithEditableData,
    ext_modules=extensions,
    cmdclass={"build_ext": BuildWithInterfaces},
    data_files=[(f"share/{NAME}", ["package.xml"])],
)
