# Optional: workers that score a large model, each on a GPU of its own. See docs/deployment.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: survey-scorer-gpu
spec:
  cluster: survey-scorer
  worker:
    replicas: 1
    spec:
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: registry.example.org/survey-scorer:gpu
          command: [dask, worker]
          args:
            - tls://survey-scorer-scheduler:8786
            - --name=$(DASK_WORKER_NAME)
            - --resources=GPU=1
            - --nthreads=4
            - --memory-limit=7GiB
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          envFrom: [{secretRef: {name: survey-scorer-s3}}]
          resources:
            requests: {cpu: "4"}
            limits: {memory: 8Gi, nvidia.com/gpu: "1"}
          volumeMounts: [{name: tls, mountPath: /etc/dask, readOnly: true}]
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      volumes: [{name: tls, secret: {secretName: survey-scorer-tls}}]
