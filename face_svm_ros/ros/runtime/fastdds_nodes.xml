<?xml version="1.0" encoding="UTF-8"?>
<!-- Messages that a crashed subscriber never took stay in the publisher's shared-memory segment.
     Fast DDS evicts them only until enough bytes are free, contiguous or not, so fragmentation can
     block the publisher permanently. Each queue slot adds 32 bytes to the segment that this count
     omits, so 16384 slots add 512 KB of headroom to the default 512 KB.
     middleware.py sets the variable in segment_size. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>face_svm_shm</transport_id>
      <type>SHM</type>
      <segment_size>${FACE_SVM_SHM_SEGMENT_SIZE}</segment_size>
      <port_queue_capacity>16384</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="face_svm_nodes" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>face_svm_shm</transport_id></userTransports>
    </rtps>
  </participant>
</profiles>
