#compdef pbsnodes qalter qdel qdisable qenable qhold qmgr qmove qorder qrerun qrls qrun qselect qsig qstart qstat qstop qsub qterm sublet tracejob

local shared=${functions_source[_sublet]:A:h:h:h}/bash-completion/completions/sublet
local -a candidates
candidates=(${(f)"$(bash -c 'source "$0"; _sublet_candidates "$@"' $shared "$PREFIX" ${words[1,CURRENT-1]})"})
if ((!$#candidates)); then
  _files
elif [[ $candidates[1] == *= ]]; then
  compadd -S '' -a candidates
else
  compadd -a candidates
fi
