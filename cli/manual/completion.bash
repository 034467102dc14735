# shellcheck shell=bash
# Completion for Sublet's commands. Options and subcommands come from --help, and the rest from the
# server. completion.zsh asks this file too.

_sublet_jobs() { timeout 2 qselect -u "$(id -un)" -s "$1" 2>/dev/null; }
_sublet_queues() { timeout 2 qstat -Q 2>/dev/null | awk 'NR > 2 { print $1 }'; }
_sublet_nodes() { timeout 2 pbsnodes -l all 2>/dev/null | awk '{ print $1 }'; }

_sublet_options() {
  "$@" --help 2>/dev/null | sed -n 's/^  *-/-/p' | sed 's/  .*//' | grep -oE '(^|[ ,])--?[A-Za-z1][-a-z]*' | tr -d ' ,' | sort -u
}

_sublet_subcommands() {
  "$@" --help 2>/dev/null | awk '/^Subcommands:/ { found = 1; next } !NF { found = 0 } found && /^  [a-z]/ { print $1 }'
}

# _sublet_candidates CURRENT WORD... prints what may follow the words, or nothing for a file.
_sublet_candidates() {
  local current=$1 name=${2##*/} previous word
  shift
  for previous; do :; done
  if [[ $name == sublet ]]; then
    local -a command=(sublet)
    for word; do
      if _sublet_subcommands "${command[@]}" | grep -qxF -- "$word"; then command+=("$word"); fi
    done
    if [[ $current == -* ]]; then _sublet_options "${command[@]}"; else _sublet_subcommands "${command[@]}"; fi
    [[ $previous != why ]] || _sublet_jobs HQRW
    return
  fi
  if [[ $current == -* ]]; then
    _sublet_options "$name"
    return
  fi
  case "$name $previous" in
    'qsub -q' | 'qselect -q' | 'qmove qmove' | 'qstat -'[qQ] | qstart\ * | qstop\ * | qenable\ * | qdisable\ *) _sublet_queues ;;
    'qsub -l' | 'qalter -l') printf '%s=\n' nodes walltime mem gpus scratch image select cluster ;;
    'qrun -H' | pbsnodes\ *) _sublet_nodes ;;
    qsig\ * | qrerun\ *) _sublet_jobs R ;;
    qrls\ *) _sublet_jobs H ;;
    qalter\ * | qdel\ * | qhold\ * | qmove\ * | qorder\ * | qrun\ * | qstat\ * | tracejob\ *) _sublet_jobs HQRW ;;
  esac
}

_sublet_complete() {
  local current=${COMP_WORDS[COMP_CWORD]} candidate
  COMPREPLY=()
  while read -r candidate; do
    [[ $candidate != "$current"* ]] || COMPREPLY+=("$candidate")
  done < <(_sublet_candidates "$current" "${COMP_WORDS[@]:0:COMP_CWORD}")
  [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
}

complete -o default -F _sublet_complete pbsnodes qalter qdel qdisable qenable \
  qhold qmgr qmove qorder qrerun qrls qrun qselect qsig qstart qstat qstop qsub qterm sublet tracejob
