#compdef pinfold
# Completes pinfold in zsh. Made from the help texts.

# _pinfold_offer KIND LISTER WORD...
_pinfold_offer() {
	local -a found=(${@[3,-1]})
	[[ -n $2 ]] && found+=($(pinfold ${=2} @IDS@))
	compadd -a found
	case $1 in
	files) _files ;;
	directories) _files -/ ;;
	users) _users ;;
	esac
	((compstate[nmatches]))
}

local -a commands groups=(@GROUPS@)
local -i dashes=${words[(ie)--]} depth=0

if ((dashes < CURRENT)); then
	shift $dashes words
	((CURRENT -= dashes))
	_normal
	return
fi
((CURRENT > 2)) && depth=1
((CURRENT > 3 && ${groups[(Ie)$words[2]]})) && depth=2
local name=${words[2,depth+1]}
shift $depth words
((CURRENT -= depth))

case $name in
@TABLE@
esac
