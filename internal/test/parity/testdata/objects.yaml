# The cluster of every scenario. objects() adds the slices of the Services big and huge.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: front}}}
- {apiVersion: v1, kind: Namespace, metadata: {name: back}}
- {apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}
- {apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system}, spec: {clusterIP: 10.96.0.10, ports: [{name: dns, port: 53, protocol: UDP}]}}

# The client that autopath knows, and a Pod with two addresses.
- {apiVersion: v1, kind: Pod, metadata: {name: client, namespace: shop, labels: {app: web}}, spec: {containers: [{name: c, image: c}]}, status: {phase: Running, podIP: 127.0.0.9, podIPs: [{ip: 127.0.0.9}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: web-x1, namespace: shop, labels: {app: web}}, spec: {containers: [{name: c, image: c}]}, status: {phase: Running, podIP: 10.244.1.10, podIPs: [{ip: 10.244.1.10}, {ip: "fd00:10:244::10"}]}}

# With a cluster IP.
- {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, labels: {app: web}}, spec: {selector: {app: web}, clusterIP: 10.96.1.10, externalIPs: [203.0.113.80], ports: [{name: http, port: 80, targetPort: 8080}, {name: quic, port: 443, protocol: UDP}]}}
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: web-a, namespace: shop, labels: {app: web, kubernetes.io/service-name: web, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}}
  addressType: IPv4
  ports: [{name: http, port: 8080}]
  endpoints: [{addresses: [10.244.1.10], conditions: {ready: true}, targetRef: {kind: Pod, name: web-x1, namespace: shop}}]
- {apiVersion: v1, kind: Service, metadata: {name: idle, namespace: shop}, spec: {clusterIP: 10.96.1.11, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: dual, namespace: shop}, spec: {ipFamilyPolicy: RequireDualStack, clusterIP: 10.96.1.12, clusterIPs: [10.96.1.12, "fd00:10:96::12"], ports: [{name: http, port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: api, namespace: back}, spec: {clusterIP: 10.96.2.10, ports: [{name: http, port: 80}]}}

# Load balancers, with addresses and with a host name.
- {apiVersion: v1, kind: Service, metadata: {name: lb, namespace: shop}, spec: {type: LoadBalancer, clusterIP: 10.96.1.14, ports: [{name: http, port: 80}]}, status: {loadBalancer: {ingress: [{ip: 203.0.113.81}, {ip: "2001:db8::81"}]}}}
- {apiVersion: v1, kind: Service, metadata: {name: elb, namespace: shop}, spec: {type: LoadBalancer, clusterIP: 10.96.1.15, ports: [{name: http, port: 80}]}, status: {loadBalancer: {ingress: [{hostname: www.example.test}]}}}

# Headless. 10.244.1.10 is behind web too.
- {apiVersion: v1, kind: Service, metadata: {name: db, namespace: shop}, spec: {selector: {app: db}, clusterIP: None, ports: [{name: sql, port: 5432}]}}
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: db-a, namespace: shop, labels: {kubernetes.io/service-name: db, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}}
  addressType: IPv4
  ports: [{name: sql, port: 5432}]
  endpoints:
  - {addresses: [10.244.1.20], hostname: db-0, zone: east, conditions: {ready: true}}
  - {addresses: [10.244.1.21], hostname: db-1, zone: West.1}
  - {addresses: [10.244.1.22], hostname: db-2, zone: north, conditions: {ready: false}}
  - {addresses: [10.244.1.10], conditions: {ready: true}, targetRef: {kind: Pod, name: web-x1, namespace: shop}}
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: db-b, namespace: shop, labels: {kubernetes.io/service-name: db, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}}
  addressType: IPv6
  ports: [{name: sql, port: 5432}]
  endpoints: [{addresses: ["fd00:10:244::20"], hostname: db-0, zone: east, conditions: {ready: true}}]
- {apiVersion: v1, kind: Service, metadata: {name: empty, namespace: shop}, spec: {clusterIP: None, ports: [{name: sql, port: 5432}]}}
- {apiVersion: v1, kind: Service, metadata: {name: big, namespace: shop}, spec: {selector: {app: big}, clusterIP: None, ports: [{name: http, port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: huge, namespace: shop}, spec: {selector: {app: huge}, clusterIP: None, ports: [{name: http, port: 80}]}}

# Made by hand: an address outside the cluster, and a host name.
- {apiVersion: v1, kind: Service, metadata: {name: manual, namespace: shop}, spec: {clusterIP: None, ports: [{name: http, port: 80}]}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: manual-a, namespace: shop, labels: {kubernetes.io/service-name: manual}}, addressType: IPv4, ports: [{name: http, port: 80}], endpoints: [{addresses: [198.51.100.7], hostname: box}]}
- {apiVersion: v1, kind: Service, metadata: {name: named, namespace: shop}, spec: {clusterIP: None, ports: [{name: http, port: 80}]}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: named-a, namespace: shop, labels: {kubernetes.io/service-name: named}}, addressType: FQDN, ports: [{name: http, port: 80}], endpoints: [{addresses: [www.example.test]}]}

# ExternalName.
- {apiVersion: v1, kind: Service, metadata: {name: alias, namespace: shop}, spec: {type: ExternalName, externalName: web.shop.svc.cluster.local}}
- {apiVersion: v1, kind: Service, metadata: {name: chain, namespace: shop}, spec: {type: ExternalName, externalName: out.shop.svc.cluster.local.}}
- {apiVersion: v1, kind: Service, metadata: {name: dangling, namespace: shop}, spec: {type: ExternalName, externalName: gone.shop.svc.cluster.local}}
- {apiVersion: v1, kind: Service, metadata: {name: ping, namespace: shop}, spec: {type: ExternalName, externalName: pong.shop.svc.cluster.local}}
- {apiVersion: v1, kind: Service, metadata: {name: pong, namespace: shop}, spec: {type: ExternalName, externalName: ping.shop.svc.cluster.local}}
- {apiVersion: v1, kind: Service, metadata: {name: out, namespace: shop}, spec: {type: ExternalName, externalName: www.example.test, ports: [{name: http, port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: out-cname, namespace: shop}, spec: {type: ExternalName, externalName: cname.example.test}}
- {apiVersion: v1, kind: Service, metadata: {name: out-gone, namespace: shop}, spec: {type: ExternalName, externalName: nope.example.test}}
- {apiVersion: v1, kind: Service, metadata: {name: out-many, namespace: shop}, spec: {type: ExternalName, externalName: many.example.test}}
- {apiVersion: v1, kind: Service, metadata: {name: out-corp, namespace: shop}, spec: {type: ExternalName, externalName: db.corp.test}}
- {apiVersion: v1, kind: Service, metadata: {name: out-renamed, namespace: shop}, spec: {type: ExternalName, externalName: renamed.example.test}}
- {apiVersion: v1, kind: Service, metadata: {name: pay, namespace: shop}, spec: {type: ExternalName, externalName: aaaa-fails.example.test}}
- {apiVersion: v1, kind: Service, metadata: {name: literal, namespace: shop}, spec: {type: ExternalName, externalName: 192.0.2.44}}

# Imports. Their slices name a Service too, as those of Cilium do.
- {apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceImport, metadata: {name: web, namespace: shop, labels: {tier: front}}, spec: {type: ClusterSetIP, ips: [10.97.1.10, "fd00:10:97::10"], ports: [{name: http, port: 80, protocol: TCP}, {name: quic, port: 80, protocol: UDP}]}}
- {apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceImport, metadata: {name: pending, namespace: shop, labels: {tier: front}}, spec: {type: ClusterSetIP, ports: [{name: http, port: 80}]}}
- {apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceImport, metadata: {name: db, namespace: shop, labels: {tier: front}}, spec: {type: Headless, ports: [{name: sql, port: 5432}]}}
- {apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceImport, metadata: {name: empty, namespace: shop, labels: {tier: front}}, spec: {type: Headless, ports: []}}
- {apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceImport, metadata: {name: far, namespace: shop, labels: {tier: front}}, spec: {type: Headless, ports: []}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web-east, namespace: shop, labels: {kubernetes.io/service-name: derived, multicluster.kubernetes.io/service-name: web, multicluster.kubernetes.io/source-cluster: east}}, addressType: IPv4, ports: [{name: http, port: 8080}], endpoints: [{addresses: [10.245.1.9]}]}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: db-east, namespace: shop, labels: {kubernetes.io/service-name: derived, multicluster.kubernetes.io/service-name: db, multicluster.kubernetes.io/source-cluster: east}}, addressType: IPv4, ports: [{name: sql, port: 5432}], endpoints: [{addresses: [10.245.1.1], hostname: db-0, zone: east}]}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: db-west, namespace: shop, labels: {kubernetes.io/service-name: derived, multicluster.kubernetes.io/service-name: db, multicluster.kubernetes.io/source-cluster: west}}, addressType: IPv4, ports: [{name: sql, port: 5432}], endpoints: [{addresses: [10.245.2.1], hostname: db-0}, {addresses: [10.245.2.2]}, {addresses: [10.245.2.3], hostname: db-2, conditions: {ready: false}}]}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: far-a, namespace: shop, labels: {kubernetes.io/service-name: derived, multicluster.kubernetes.io/service-name: far, multicluster.kubernetes.io/source-cluster: a.b}}, addressType: IPv4, ports: [{name: sql, port: 5432}], endpoints: [{addresses: [10.245.3.1], hostname: db-0}]}
