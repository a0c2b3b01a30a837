# What the cluster offers. `gym dataset requirements demo` prints a start for such a file.
sandbox:
  opensandbox:
    networking:
      enabled: true
    runtime_requirements:
      shm_size_metadata_key: cluster.example/shm-size
    shared_storage:
      host_path: /mnt/shared
