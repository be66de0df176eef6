apiVersion: drover/v1
name: witness
version: 1.0.0
description: Writes down each of its hooks, and misbehaves in the one that it is told to.
software:
  versions: [1.0.0, 2.0.0, 3.0.0]
  upgrades: [{from: 1.0, to: 2.0}]
artifacts:
  witness: {folder: bin}
settings:
  required: [diary]
  properties:
    diary: {change: never}
    colour: {default: red}
    level: {type: integer, default: 1, change: reload}
    mischief: {default: none, description: HOOK:HOW}
    token: {secret: true}
roles:
  server:
    volumes: [data]
    run: [witness]
    files:
      app.conf: |
        colour={{ .Settings.colour }} level={{ .Settings.level }} token={{ quote .Settings.token }}
        peers={{ range .Peers }}{{ .Name }} {{ end }}
      hook.sh:
        change: reload
        text: |
          echo "$DROVER_HOOK $DROVER_REASON $DROVER_NODE ${DROVER_SUBJECT:--} $DROVER_KEY" >>"$DROVER_SETTING_DIARY"
          case $DROVER_SETTING_MISCHIEF in
          $DROVER_HOOK:fail) echo "no luck with $DROVER_SETTING_TOKEN"; exit 3 ;;
          $DROVER_HOOK:hang) echo 'about to hang'; sleep 3601 & wait ;;
          $DROVER_HOOK:flood) yes 'again and again' ;;
          $DROVER_HOOK:wait) [ -e "$DROVER_SETTING_DIARY.go" ] || { echo 'the door is shut'; exit 75; } ;;
          esac
      data/born: {change: once, text: "{{ .Settings.colour }}"}
    probes:
      ready: test -s volumes/data/version
      version: {run: cat volumes/data/version, expect: '(\S+)'}
    hooks:
      prepare: &hook {run: . live/hook.sh, timeout: 5s}
      init: {run: . live/hook.sh, on: all}
      join: *hook
      reload: *hook
      drain: *hook
      resume: *hook
      leave: *hook
      upgrade: *hook
      backup: cat volumes/data/born
      restore: cp "$DROVER_BACKUP" volumes/data/born
env:
  TOKEN: "{{ .Settings.token }}"
  CA: file:ca.crt
actions:
  show:
    params: {file: live/app.conf}
    run: cat "$DROVER_PARAM_FILE"
  colour: {on: all, run: 'echo "$DROVER_SETTING_COLOUR"'}
  rewrite: {run: echo rewritten >volumes/data/born}
