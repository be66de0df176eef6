# Does what an administrator does before kubeadm init. It is not timed.
# Drover's containerd and kubelet get the same settings on such a host.
: "${ADDRESS:?}" "${VERSION:?}" "${NEXT:?}" "${ETCD:?}" "${CNI:?}" "${PAUSE:?}" "${IMAGES:?}"
mkdir -p /etc/containerd /etc/cni/net.d
echo 1 >/proc/sys/net/ipv4/ip_forward

cat >/etc/containerd/config.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$PAUSE"
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni = {bin_dir = "$CNI", conf_dir = "/etc/cni/net.d"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = {SystemdCgroup = true}
END

cat >/etc/cni/net.d/10-pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.0.0/24"}]]}}]}
END

cat >/etc/Corefile <<END
cluster.local:53 {
  kubernetes {
    kubeconfig /etc/kubernetes/admin.conf
  }
}
END

cat >/etc/kubeadm-init.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $ADDRESS}
nodeRegistration:
  imagePullPolicy: Never
  taints: []
  kubeletExtraArgs: [{name: node-ip, value: $ADDRESS}]
skipPhases: [addon]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$VERSION
imageRepository: drover.test
etcd: {local: {imageTag: $ETCD}}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi, nodefs.available: 100Mi, imagefs.available: 100Mi}
END

# Drover's upgrade neither restarts etcd nor renews certificates.
cat >/etc/kubeadm-upgrade.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
apply:
  kubernetesVersion: v$NEXT
  forceUpgrade: true
  etcdUpgrade: false
  certificateRenewal: false
  imagePullPolicy: Never
  skipPhases: [addon]
  ignorePreflightErrors: [CoreDNSUnsupportedPlugins, CoreDNSMigration]
END

# unit NAME COMMAND [SETTING...]
unit() {
	name=$1 command=$2
	shift 2
	printf '%s\n' '[Service]' "Environment=PATH=$PATH" "ExecStart=/usr/bin/env $command" Restart=always RestartSec=1 "$@" \
		'[Install]' WantedBy=multi-user.target >"/etc/systemd/system/$name.service"
}
unit containerd containerd Type=notify Delegate=yes KillMode=process
unit kubelet 'kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS' \
	EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
# These two are processes, as with Drover. A privileged pod could change this computer's sysctls.
unit kube-proxy 'kube-proxy --kubeconfig=/etc/kubernetes/admin.conf --iptables-localhost-nodeports=false --oom-score-adj=0 --conntrack-max-per-core=0'
unit coredns 'coredns -conf /etc/Corefile'

systemctl daemon-reload
systemctl enable kubelet
systemctl start containerd
for archive in $IMAGES; do
	ctr --namespace k8s.io images import "$archive"
done
sync -f /var/lib
