# Creates an etcd cluster with mutual TLS, or rolls it to another version. A second run changes nothing.
- name: Install etcd on all hosts at once
  hosts: etcd
  vars_files: [vars.yaml]
  module_defaults: &tls
    ansible.builtin.uri: "{{ tls }}"
  tasks:
    - name: Make the CA
      delegate_to: localhost
      run_once: true
      ansible.builtin.command:
        cmd: openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=etcd-ca -keyout ca.key -out ca.crt
        chdir: "{{ state }}"
        creates: ca.crt

    - name: Issue the member's certificate, in one file with its key
      delegate_to: localhost
      ansible.builtin.command:
        cmd: >-
          openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -CA ca.crt -CAkey ca.key
          -subj /CN={{ inventory_hostname }} -addext subjectAltName=IP:{{ ansible_host }}
          -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth
          -keyout {{ inventory_hostname }}.pem -out {{ inventory_hostname }}.pem
        chdir: "{{ state }}"
        creates: "{{ inventory_hostname }}.pem"

    - name: Set up the host
      become: true
      block:
        - name: Add the user
          ansible.builtin.user: {name: etcd, system: true, create_home: false, shell: /usr/sbin/nologin}

        - name: Copy the program
          ansible.builtin.copy: {src: "{{ etcd_program }}", dest: "/usr/local/bin/etcd-{{ etcd_version }}", mode: "0755"}

        - name: Copy the CA
          ansible.builtin.copy: {src: "{{ state }}/ca.crt", dest: "{{ ca }}", mode: "0644"}
          register: trust

        - name: Copy the certificate, which etcd follows without a restart
          ansible.builtin.copy: {src: "{{ state }}/{{ inventory_hostname }}.pem", dest: "{{ identity }}", owner: etcd, mode: "0600"}

        - name: Write the unit
          ansible.builtin.template: {src: etcd.service.j2, dest: /etc/systemd/system/etcd.service, mode: "0644"}
          register: unit

        - name: Start etcd
          ansible.builtin.systemd_service: {name: etcd, state: started, enabled: true, daemon_reload: "{{ unit is changed }}"}
          register: service

    - &healthy
      name: Wait until the member serves
      delegate_to: localhost
      ansible.builtin.uri: {url: "{{ client_url }}/health"}
      register: health
      until: health.status == 200
      retries: 200
      delay: 0.2

    - name: Note the members that run with old settings
      ansible.builtin.group_by: {key: stale}
      when: (unit is changed or trust is changed) and service is not changed

- name: Back up
  hosts: stale
  vars_files: [vars.yaml]
  module_defaults: *tls
  tasks:
    - name: Save a snapshot
      delegate_to: localhost
      run_once: true
      ansible.builtin.uri: {url: "{{ client_url }}/v3/maintenance/snapshot", method: POST, body: "{}", dest: "{{ state }}/snapshot.json"}

# Every member was healthy a moment ago, and is again before the next stops. A leader hands over at SIGTERM.
- name: Restart one member at a time
  hosts: stale
  serial: 1
  any_errors_fatal: true
  vars_files: [vars.yaml]
  module_defaults: *tls
  tasks:
    - name: Restart etcd
      become: true
      ansible.builtin.systemd_service: {name: etcd, state: restarted}

    - *healthy

- name: Finish the upgrade
  hosts: stale
  vars_files: [vars.yaml]
  module_defaults: *tls
  tasks:
    - name: Wait until the member's storage has the new version
      delegate_to: localhost
      ansible.builtin.uri: {url: "{{ client_url }}/version"}
      register: running
      until: running.status == 200 and running.json.storage.split('.')[:2] == etcd_version.split('.')[:2]
      retries: 200
      delay: 0.2
