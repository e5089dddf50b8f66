# The nightly job on Dask's operator, with a Prefect worker and the search page. See docs/containers.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: reelmill}
data:
  PREFECT_API_URL: http://prefect-server:4200/api
  REELMILL_SOURCE: s3://archive/videos
  REELMILL_CATALOG: s3://archive/catalog
  REELMILL_PAGE_URL: https://reelmill.example.com
---
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata: {name: reelmill}
spec:
  worker:
    replicas: 2
    spec:
      securityContext: &unprivileged {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: registry.example.com/reelmill:gpu
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "16", --resources, GPU=1]
          envFrom: [{configMapRef: {name: reelmill}}, {secretRef: {name: reelmill-storage}}]
          resources:
            limits: {cpu: "16", memory: 48Gi, nvidia.com/gpu: "1"}
          securityContext: &confined {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  scheduler:
    spec:
      securityContext: *unprivileged
      automountServiceAccountToken: false
      containers:
        - name: scheduler
          image: registry.example.com/reelmill:gpu
          args: [dask, scheduler]
          ports: [{name: http-dashboard, containerPort: 8787}]
          readinessProbe: {httpGet: {path: /health, port: http-dashboard}}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext: *confined
    service:
      selector: {dask.org/cluster-name: reelmill, dask.org/component: scheduler}
      ports:  # the operator looks for these names
        - {name: tcp-comm, port: 8786, protocol: TCP}
        - {name: http-dashboard, port: 8787, protocol: TCP}
---
# Whoever reaches Dask can run code on it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: reelmill-dask}
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: reelmill}
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: reelmill}
        - podSelector:
            matchLabels: {app: reelmill-worker}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
---
# The flow runs here: it lists the archive, hands out the work, and commits.
apiVersion: apps/v1
kind: Deployment
metadata: {name: reelmill-worker}
spec:
  selector:
    matchLabels: {app: reelmill-worker}
  template:
    metadata:
      labels: {app: reelmill-worker}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: worker
          image: registry.example.com/reelmill:gpu
          args:
            - sh
            - -ec
            - |
              reelmill init
              prefect work-pool create reelmill --type process --overwrite
              prefect --no-prompt deploy --name nightly --param scheduler=tcp://reelmill-scheduler:8786
              exec prefect worker start --pool reelmill
          envFrom: [{configMapRef: {name: reelmill}}, {secretRef: {name: reelmill-storage}}]
          resources:
            requests: {cpu: "2", memory: 8Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reelmill-page}
spec:
  selector:
    matchLabels: {app: reelmill-page}
  template:
    metadata:
      labels: {app: reelmill-page}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      automountServiceAccountToken: false
      containers:
        - name: page
          image: registry.example.com/reelmill:gpu
          args: [reelmill, serve, --catalog, $(REELMILL_CATALOG), --host, 0.0.0.0]
          envFrom:
            - configMapRef: {name: reelmill}
            - secretRef: {name: reelmill-storage}
            - secretRef: {name: reelmill-token}
          startupProbe: {httpGet: {path: /healthz, port: 8765}, failureThreshold: 180}  # it copies the index first
          livenessProbe: {httpGet: {path: /healthz, port: 8765}, timeoutSeconds: 10}
          resources:
            requests: {cpu: "2", memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: reelmill-page}
spec:
  selector: {app: reelmill-page}
  ports: [{name: http, port: 8765}]
