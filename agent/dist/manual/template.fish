# Completes pinfold in fish. Made from the help texts.

function _pinfold_offer --argument-names kind lister
    string join \n -- $argv[3..]
    test -n "$lister"; and pinfold (string split ' ' $lister) @IDS@
    switch $kind
        case files
            __fish_complete_path (commandline -ct | string replace -r '^--[a-z-]+=' '')
        case directories
            __fish_complete_directories (commandline -ct | string replace -r '^--[a-z-]+=' '')
        case users
            __fish_complete_users
    end
end

function _pinfold_is
    set -l words (commandline -opc)
    set -l depth 2
    contains -- "$words[2]" @GROUPS@; and set depth 3
    not contains -- -- $words; and test "$words[2..$depth]" = "$argv"
end

function _pinfold_command
    set -l words (commandline -opc)
    set -l first (math (contains -i -- -- $words) + 1)
    complete -C (string join ' ' -- (string escape -- $words[$first..]) (commandline -ct) | string collect -a)
end

complete -c pinfold -f
complete -c pinfold -n 'contains -- -- (commandline -opc)' -a '(_pinfold_command)'
@TABLE@
