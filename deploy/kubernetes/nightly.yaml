# The nightly run, as a client of cluster.yaml. A failed Job means that something needs a person.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: survey-scorer
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1  # a second try carries on after an evicted pod or a restarted scheduler
      activeDeadlineSeconds: 82800
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: run
              image: registry.example.org/survey-scorer:cpu
              command: [survey-scorer, run]
              args:
                - --scheduler=tls://survey-scorer-scheduler:8786
                - --config=/etc/survey-scorer/nightly.toml
              envFrom: [{secretRef: {name: survey-scorer-s3}}]
              resources:
                requests: {cpu: "1"}
                limits: {memory: 4Gi}
              volumeMounts:
                - {name: tls, mountPath: /etc/dask, readOnly: true}
                - {name: pipeline, mountPath: /etc/survey-scorer, readOnly: true}
          volumes:
            - {name: tls, secret: {secretName: survey-scorer-tls}}
            - {name: pipeline, configMap: {name: survey-scorer}}
