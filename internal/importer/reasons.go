package importer

// reasonFor says why a field that nothing has read has no place in a manifest.
func reasonFor(key string) string {
	switch key {
	case "status", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers", "ownerReferences", "selfLink":
		return "it describes the running object, and the manifest describes a new cluster"
	case "namespace", "labels", "annotations", "propagateLabels", "headlessServiceEnabled", "kubernetesClusterDomain",
		"affinity", "nodeSelector", "tolerations", "priorityClassName", "serviceAccountName", "imagePullSecrets", "podSecurityContext",
		"securityContext", "brokerAnnotations", "brokerLabels", "initContainers", "containers", "volumes", "volumeMounts",
		"terminationGracePeriodSeconds", "emptyDir", "accessModes", "storageClassName", "oneBrokerPerNode":
		return "it is for the Kubernetes that hosted the operator, and Drover runs on machines"
	case "resourceRequirements":
		return "a node has its machine to itself; in a cloud, choose one with the pool's machine.type"
	case "cruiseControlConfig", "clusterMetricsReporterImage", "metricsReporterImage", "networkConfig":
		return "Drover moves replicas itself, without Cruise Control; see drover rebalance"
	case "disruptionBudget", "rollingUpgradeConfig", "failureThreshold":
		return "a broker stops only while every partition keeps its min.insync.replicas"
	case "rackAwareness":
		return "racks are zones; list them in the pool's zones"
	case "ingressController", "envoyConfig", "istioIngressConfig", "istioControlPlane", "brokerIngressMapping", "nodePortExternalIP",
		"externalStartingPort", "anyCastPort", "accessMethod", "hostnameOverride", "serviceAnnotations", "serviceType",
		"externalTrafficPolicy", "ingressControllerTargetPort":
		return "clients reach each broker at its own address; behind a proxy, set the listener's advertise"
	case "sslSecrets", "serverSSLCertSecret", "clientSSLCertSecret", "pkiBackendSpec":
		return "the cluster gets a CA of its own; to keep yours, give it as tls.ca"
	case "secretName", "includeJKS", "dnsNames", "expirationSeconds":
		return "Drover issues the user's certificate, and drover env CLUSTER --user NAME gives it"
	case "log4jConfig":
		return "Drover sets up Kafka's log itself; read it with drover logs"
	case "templatesRef", "templates":
		return "Drover calls the cloud itself, without Terraform templates"
	case "storageDiskSize":
		return "this disk was Longhorn's, which Drover does not install; add storage for pods as an add-on"
	case "secretRef":
		return "Drover does not call this service"
	case "spot":
		return "Drover does not ask for machines that can be taken away"
	default:
		return "Drover has nothing like it"
	}
}
