# Completion for tfc. Verbs and flags come from its help.
_tfc_words() {
  local tfc=$1 verb=$2 previous=$3 current=$4
  if [ -z "$verb" ]; then
    "$tfc" --help | awk '/^  [a-z]/ { print $1 } /^ +tfc --/ { print $2 }'
  elif [[ $current == -* ]]; then
    [[ $verb == debug || $verb == attach ]] && _tfc_words "$tfc" run "" -
    "$tfc" "$verb" --help 2>/dev/null | sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p'
  else
    case "$verb $previous" in
    "export --to") echo perfetto folded tensorboard tfdbg2 xprof ;;
    "convert --to") echo savedmodel tflite tfjs keras ;;
    "convert --quantize") echo int8 ;;
    *" --check-numerics") echo report stop strict off ;;
    *" --scan") echo all guard sinks ;;
    "attach "*) ps -o pid= -u "$(id -u)" ;;
    esac
  fi
}

_tfc() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} verb= index
  [[ $current == = ]] && current=
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
  ((COMP_CWORD > 1)) && verb=${COMP_WORDS[1]}
  for ((index = 2; index < COMP_CWORD; index++)); do
    if [[ ${COMP_WORDS[index]} == -- ]]; then
      declare -F _command_offset >/dev/null && _command_offset $((index + 1))
      return
    fi
  done
  mapfile -t COMPREPLY < <(compgen -W "$(_tfc_words "${1/#\~/$HOME}" "$verb" "$previous" "$current")" -- "$current")
}

complete -o default -F _tfc tfc
