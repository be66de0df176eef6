# Three etcd members on Amazon EC2, one in each of three zones. With AWS credentials that docs/ec2.md's policy covers:
#   drover plan -f examples/ec2.yaml       checks the credentials, type, image and zones, and changes nothing
#   drover apply -f examples/ec2.yaml      makes instances and volumes, which AWS bills
#   drover destroy -f examples/ec2.yaml    removes them, with the VPC and the security group
apiVersion: drover/v1
name: ec2
providers:
  aws:
    kind: ec2
    region: us-east-1
    # profile: work # Without this, or accessKey and secretKey, the usual AWS credential chain is used.
clusters:
  coord:
    kind: etcd
    version: 3.6.17
    # firewall: {ssh: [192.0.2.0/24], clients: [192.0.2.0/24]} # Drover itself must be able to reach SSH.
    pools:
      main:
        count: 3
        provider: aws
        zones: [us-east-1a, us-east-1b, us-east-1c]
        machine: {type: t3.medium, image: debian-12}
        volumes: {data: {size: 10Gi, type: gp3}}
