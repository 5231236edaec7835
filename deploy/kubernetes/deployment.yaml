apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodepoold
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: nodepoold}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodepoold}
    spec:
      automountServiceAccountToken: false
      # They would put NODEPOOLD_* variables, which set flags, in the environment.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: nodepoold}
      containers:
        - name: nodepoold
          image: nodepoold
          args:
            - serve
            - --config=/etc/nodepoold/config.yaml
            - --http-addr=:8080
            - --grpc-addr=:9090
          env:
            - name: NODEPOOLD_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: nodepoold-database, key: url}
          ports:
            - {name: https, containerPort: 8080}
            - {name: grpc, containerPort: 9090}
          # The listeners open once the database has been migrated.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          # Lets the Service drop the pod before it stops listening. Needs Kubernetes 1.30.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nodepoold, readOnly: true}
            - {name: clouds, mountPath: /run/secrets/clouds, readOnly: true}
            - {name: tls, mountPath: /run/secrets/tls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: nodepoold}
        - name: clouds
          secret: {secretName: nodepoold-clouds, defaultMode: 0440}
        - name: tls
          secret: {secretName: nodepoold-tls, defaultMode: 0440}
