# Completes gpuctl in bash. For ~/.bashrc: eval "$(gpuctl completion bash)"
_gpuctl() {
    local typed=$2 word rest
    COMPREPLY=()
    [[ $typed == = ]] && typed=
    while IFS=$' \t' read -r word rest; do
        case $word in
        :files) compopt -o default ;;
        :directories) compopt -o dirnames ;;
        :command)
            if declare -F _command_offset >/dev/null; then
                _command_offset "$rest"
            elif ((rest == COMP_CWORD)) && [[ $typed != */* ]]; then
                mapfile -t COMPREPLY < <(compgen -c -- "$typed")
            else
                compopt -o default
            fi
            ;;
        "$typed"*) COMPREPLY+=("$word") ;;
        esac
    done < <("${1/#\~\//$HOME/}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _gpuctl gpuctl
