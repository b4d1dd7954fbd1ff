# Every pod takes its variables from this, and from a Secret that you make:
#
#   kubectl create secret generic tilery --from-literal=TILERY_TOKEN=... \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=... \
#     --from-literal=TILERY_SHARED_CACHE=redis://:PASSWORD@HOST:6379
apiVersion: v1
kind: ConfigMap
metadata:
  name: tilery
data:
  TILERY_DATA_DIR: s3://my-bucket/tilery
  AWS_REGION: us-east-1
