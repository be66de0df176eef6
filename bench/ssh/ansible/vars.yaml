# The caller gives etcd_version, etcd_program and state, a folder on the controller.
client_url: https://{{ ansible_host }}:2379
ca: /etc/etcd-ca.crt
identity: /etc/etcd-member.pem
# The controller asks etcd itself, which saves each check a trip through SSH and sudo.
tls:
  ca_path: "{{ state }}/ca.crt"
  client_cert: "{{ state }}/{{ inventory_hostname }}.pem"
  use_proxy: false
