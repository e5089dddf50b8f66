# Gives the worker every GPU: docker compose -f compose.yaml -f deploy/compose.gpu.yaml up
services:
  worker:
    image: reelmill:gpu
    gpus: all
