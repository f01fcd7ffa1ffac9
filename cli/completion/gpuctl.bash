# Completes gpuctl in bash. For ~/.bashrc: eval "$(gpuctl completion bash)"
_gpuctl() {
    local typed=$2 last=$COMP_CWORD line=${COMP_LINE:0:COMP_POINT} head word rest
    COMPREPLY=()
    [[ $typed == [=:] ]] && typed=
    # Bash splits a word at its colons, and replaces only what follows the last.
    head=${line##*[ =]}
    head=${head%"$typed"}
    [[ $head == *: ]] || head=
    while [[ $head && (${COMP_WORDS[last]} == :* || ${COMP_WORDS[last - 1]} == :*) ]]; do
        ((last--))
    done
    while IFS=$' \t' read -r word rest; do
        case $word in
        :files) _gpuctl_paths default -f ;;
        :directories) _gpuctl_paths dirnames -d ;;
        :command)
            if declare -F _command_offset >/dev/null; then
                _command_offset "$rest"
            elif ((rest == COMP_CWORD)) && [[ $typed != */* ]]; then
                mapfile -t COMPREPLY < <(compgen -c -- "$typed")
            else
                _gpuctl_paths default -f
            fi
            ;;
        "$head$typed"*) COMPREPLY+=("${word#"$head"}") ;;
        esac
    done < <("${1/#\~\//$HOME/}" --complete "${COMP_WORDS[@]:1:last}" 2>/dev/null)
}
_gpuctl_paths() {
    local path
    if [[ ! $head ]]; then
        compopt -o "$1"
        return
    fi
    compopt -o filenames
    while IFS= read -r path; do
        [[ -d $path ]] && path+=/ && compopt -o nospace
        COMPREPLY+=("${path#"$head"}")
    done < <(compgen "$2" -- "$head$typed")
}
complete -F _gpuctl gpuctl
