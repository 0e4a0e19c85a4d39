# Completes pinfold in bash, with bash-completion. Made from the help texts.

# _pinfold_offer KIND LISTER WORD...
_pinfold_offer() {
	local kind=$1 lister=$2 ids=
	shift 2
	[[ $lister ]] && ids=$(pinfold $lister @IDS@)
	mapfile -t COMPREPLY < <(compgen -W "$* $ids" -- "$cur")
	case $kind in
	files) _filedir ;;
	directories) _filedir -d ;;
	users) mapfile -t COMPREPLY < <(compgen -u -- "$cur") ;;
	esac
}

_pinfold() {
	local cur prev words cword split path= i
	_init_completion -s || return
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			_command_offset $((i + 1))
			return
		fi
	done
	((cword > 1)) && path=${words[1]}
	((cword > 2)) && [[ " @GROUPS@ " == *" $path "* ]] && path+=" ${words[2]}"
	case $path:$prev:$cur in
@TABLE@
	esac
}

complete -F _pinfold pinfold
