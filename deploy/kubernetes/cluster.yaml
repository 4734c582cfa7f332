# A scheduler and CPU workers, for the Dask operator. See docs/deployment.md.
# Dask reads /etc/dask by itself. Its HTTP servers ask for no certificate, so they stay on loopback.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: survey-scorer
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      containers:
        - name: scheduler
          image: registry.example.org/survey-scorer:cpu
          command: [dask, scheduler]
          args: [--protocol=tls, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:0"]
          resources:
            requests: {cpu: "1"}
            limits: {memory: 2Gi}
          volumeMounts: [{name: tls, mountPath: /etc/dask, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: survey-scorer-tls}}]
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: survey-scorer
        dask.org/component: scheduler
      ports: [{name: tcp-comm, protocol: TCP, port: 8786}]
  worker:
    replicas: 8
    spec:
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: registry.example.org/survey-scorer:cpu
          command: [dask, worker]
          args:
            - tls://survey-scorer-scheduler:8786  # overrules the operator's tcp:// address
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=1
            - --memory-limit=1GiB
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          envFrom: [{secretRef: {name: survey-scorer-s3}}]
          resources:
            requests: {cpu: "1"}
            limits: {memory: 1536Mi}  # the worker and its nanny
          volumeMounts: [{name: tls, mountPath: /etc/dask, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: survey-scorer-tls}}]
