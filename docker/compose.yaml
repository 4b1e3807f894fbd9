# A scheduler, workers and one job, which share a folder at /data. See docs/clusters.md.
name: pca-dask

x-common: &common
  image: pca-dask
  pull_policy: never
  init: true
  user: "${PCA_USER:-1000}"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - "${PCA_DATA:-data}:/data"

services:
  scheduler:
    <<: *common
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: dask scheduler --host scheduler --port 8786 --dashboard-address scheduler:8787
    # Whoever reaches a scheduler can run code on its workers.
    ports: ["127.0.0.1:8786:8786", "127.0.0.1:8787:8787"]

  worker:
    <<: *common
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit ${PCA_WORKER_MEMORY:-2GB}
    depends_on: [scheduler]
    restart: on-failure
    deploy:
      replicas: 2

  job:
    <<: *common
    command: >-
      pca-dask fit ${PCA_INPUT:-x.zarr} -k ${PCA_COMPONENTS:-20} --model model.zarr
      --scores scores.zarr --checkpoint checkpoint --scheduler tcp://scheduler:8786
    depends_on: [scheduler]
    profiles: [job]

volumes:
  data:
