"""A recognition node whose ports are unlinked after its first creation, as a publisher may do."""

import itertools
import os
import sys

from face_svm_ros.ros.main import open_ros_session, run_node
from face_svm_ros.ros.nodes.recognition import RecognitionNode
from face_svm_ros.ros.runtime.shm_ports import create_node_with_retry, list_process_ports

attempts = itertools.count()


def create_node():
    reserved_ports = set(list_process_ports(os.getpid()))  # Their lock files are open too.
    node = RecognitionNode()
    if next(attempts) == 0:
        for port in set(list_process_ports(os.getpid())) - reserved_ports:
            port.unlink()
    return node


with open_ros_session(sys.argv[1:]) as stop_event:
    run_node(create_node_with_retry(create_node), stop_event)
