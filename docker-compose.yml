# A whole farm on one host. docs/deployment.md says how to start it.
name: evalfarm

x-image: &image
  build: .
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: local

x-broker: &broker
  EVALFARM_BROKER: redis://:${REDIS_PASSWORD:?Set it in .env; see .env.example}@redis:6379/0

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: evalfarm
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?Set it in .env; see .env.example}
  AWS_DEFAULT_REGION: us-east-1

x-farm: &farm
  <<: [*broker, *s3]
  EVALFARM_STORE: s3://evalfarm/farm
  EVALFARM_CONFIG: /etc/evalfarm/evalfarm.toml

x-service: &service
  <<: *image
  environment: *farm
  networks: [default, store]
  volumes:
    - type: bind
      source: ${SETTINGS_FILE:-./evalfarm.toml}
      target: /etc/evalfarm/evalfarm.toml
      read_only: true
      bind: {create_host_path: false}
  depends_on:
    redis: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}

# The image has no curl. The arguments are a port and a path.
x-probe: &probe |
  import http.client, sys
  service = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=8)
  service.request("GET", sys.argv[2])
  sys.exit(service.getresponse().status != 200)

x-timing: &timing
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 2m

services:
  gate:
    <<: *service
    command: [gate, --host=0.0.0.0, --port=8700]
    environment:
      <<: *farm
      EVALFARM_ADMIN_TOKEN: ${EVALFARM_ADMIN_TOKEN:?Set it in .env; see .env.example}
    env_file:
      - {path: notify.env, required: false}
    ports: ["127.0.0.1:${GATE_PORT:-8700}:8700"]
    stop_grace_period: 30s
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, *probe, "8700", /readyz]

  scheduler:
    <<: *service
    command: [scheduler, --health-port=8701]
    stop_grace_period: 30s
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, *probe, "8701", /readyz]

  worker:
    <<: *service
    command: [worker, --health-port=8702]
    env_file:
      - {path: providers.env, required: false}
    deploy:
      replicas: ${WORKERS:-2}
    # A call may take its role's timeout, which is 300 s unless set.
    stop_grace_period: 330s
    # Being started after the scheduler means being stopped before it, so it hears of the last results.
    depends_on:
      scheduler: {condition: service_started}
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, *probe, "8702", /readyz]

  flower:
    <<: *image
    command: [flower, --host=0.0.0.0, --port=5555]
    environment:
      <<: *broker
      EVALFARM_FLOWER_AUTH: admin:${FLOWER_PASSWORD:?Set it in .env; see .env.example}
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:5555"]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, *probe, "5555", /healthcheck]

  # It keeps nothing: the store is the only truth, and the scheduler sends again what a restart loses.
  redis:
    image: redis:7.4-alpine
    user: redis
    restart: unless-stopped
    read_only: true
    tmpfs: [/data]
    cap_drop: [ALL]
    logging: *logging
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in .env; see .env.example}
    # On standard input, the password stays out of the host's list of processes.
    entrypoint: [sh, -c]
    command:
      - |
        exec redis-server - <<END
        bind 0.0.0.0
        port 6379
        requirepass "$$REDISCLI_AUTH"
        save ""
        appendonly no
        maxmemory-policy noeviction
        END
    healthcheck:
      <<: *timing
      test: [CMD-SHELL, redis-cli -h 127.0.0.1 -p 6379 ping | grep -q PONG]

  # Master, volume server and filer ask for no credentials, so they listen only inside the container.
  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    logging: *logging
    networks: [store]
    volumes: ["store:/data"]
    environment:
      AWS_ACCESS_KEY_ID: evalfarm
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?Set it in .env; see .env.example}
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.port=9333
      - -master.port.grpc=19333
      - -master.telemetry=false
      # The image's entry point would otherwise set aside a gigabyte for each volume at once.
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=256
      - -volume.port=8080
      - -volume.port.grpc=18080
      - -volume.max=0
      - -filer.port=8888
      - -filer.port.grpc=18888
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.grpc=18333
      - -s3.port.iceberg=0
      - -s3.iam=false
    stop_grace_period: 1m
    healthcheck:
      <<: *timing
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  # Makes the bucket, and ends.
  bucket:
    <<: *image
    restart: "no"
    networks: [store]
    environment:
      <<: *s3
      AWS_MAX_ATTEMPTS: "10"
    entrypoint: [python, -c]
    command:
      - |
        import boto3
        s3 = boto3.client("s3")
        if all(bucket["Name"] != "evalfarm" for bucket in s3.list_buckets()["Buckets"]):
            s3.create_bucket(Bucket="evalfarm")
    depends_on:
      s3: {condition: service_healthy}

networks:
  store:
    internal: true

volumes:
  store:
