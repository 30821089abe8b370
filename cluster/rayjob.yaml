# A sweep as a KubeRay job, on a cluster that grows with its queue and is removed when it ends.
#   kubectl create configmap sweep --from-file=sweep.yaml --from-file=questions.jsonl
#   kubectl create secret generic benchgrid --from-env-file=keys.env    # API keys and AWS_*
#   kubectl apply -f rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: benchgrid
spec:
  entrypoint: >-
    benchgrid run /sweep/sweep.yaml --address auto
    store=s3://my-bucket/results mlflow.uri=http://mlflow:5000
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  backoffLimit: 3    # a new cluster resumes the sweep
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}    # the driver has it to itself
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: head
              image: benchgrid:latest    # cluster/Dockerfile, in a registry of yours
              envFrom: [{secretRef: {name: benchgrid}}]
              resources: {limits: {cpu: "2", memory: 8Gi}}
              volumeMounts: [{name: sweep, mountPath: /sweep}]
          volumes: [{name: sweep, configMap: {name: sweep}}]
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1    # a run needs one node with each tool at its start
        maxReplicas: 50
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            hostUsers: false
            containers:
              - name: worker
                image: benchgrid:latest
                envFrom: [{secretRef: {name: benchgrid}}]
                resources: {limits: {cpu: "8", memory: 16Gi}}
                # Bubblewrap makes namespaces, which the default profiles forbid.
                securityContext:
                  procMount: Unmasked
                  seccompProfile: {type: Unconfined}
                  appArmorProfile: {type: Unconfined}
