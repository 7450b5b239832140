# Runs one script on an autoscaling Ray cluster, which is deleted afterwards.
# docs/deploying.md has the steps. Change the image and the bucket.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: msq-load
spec:
  entrypoint: msq run /scripts/load.sql --warehouse s3://my-bucket/warehouse
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-head
              image: &image msq:0.1.0
              env: &variables
                - {name: TMPDIR, value: /scratch}
                - {name: RAY_TMPDIR, value: /tmp}  # The autoscaler's container shares /tmp/ray.
              envFrom: &credentials
                - secretRef: {name: msq-aws, optional: true}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: scratch, mountPath: /scratch}
                - {name: scripts, mountPath: /scripts}
          volumes:
            - {name: scratch, emptyDir: {}}
            - {name: scripts, configMap: {name: msq-scripts}}
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: *image
                env: *variables
                envFrom: *credentials
                resources:
                  requests: {cpu: "8", memory: 32Gi, ephemeral-storage: 100Gi}
                  limits: {cpu: "8", memory: 32Gi}
                volumeMounts:
                  - {name: scratch, mountPath: /scratch}
            volumes:
              - {name: scratch, emptyDir: {}}
