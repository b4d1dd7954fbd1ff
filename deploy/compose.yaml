# Two replicas behind nginx at http://127.0.0.1:8080, with their store in SeaweedFS and their tiles in Valkey.
#
#   TILERY_TOKEN=... S3_SECRET=... docker compose -f deploy/compose.yaml up --build

name: tilery

x-credentials: &credentials
  AWS_ACCESS_KEY_ID: tilery
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?choose a secret for the object store}

x-replica: &replica
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    <<: *credentials
    AWS_ENDPOINT_URL: http://storage:8333
    TILERY_DATA_DIR: s3://tilery/store
    TILERY_SHARED_CACHE: redis://cache:6379
    TILERY_TOKEN: ${TILERY_TOKEN:?choose a token for writes}
  depends_on:
    bucket:
      condition: service_completed_successfully
    cache:
      condition: service_started
  stop_grace_period: 15s
  restart: unless-stopped

services:
  tilery-1: *replica
  tilery-2: *replica

  proxy:
    image: nginx:1.28-alpine
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      tilery-1:
        condition: service_healthy
        restart: true
      tilery-2:
        condition: service_healthy
        restart: true
    restart: unless-stopped

  cache:
    image: valkey/valkey:8-alpine
    command: [valkey-server, --save, "", --maxmemory, 1gb, --maxmemory-policy, allkeys-lru]
    restart: unless-stopped

  storage:
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -dir=/data
      - -ip=storage
      - -ip.bind=0.0.0.0
      - -s3
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
    environment: *credentials
    volumes:
      - storage:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 60
    restart: unless-stopped

  bucket:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, -c]
    command:
      - |
        ask() { echo "$$1" | weed shell -master storage:9333; }
        ask s3.bucket.list | grep -qw tilery || ask "s3.bucket.create -name tilery"
    depends_on:
      storage:
        condition: service_healthy

volumes:
  storage:
