#compdef gpuctl
# Completes gpuctl in zsh. For ~/.zshrc, after compinit: eval "$(gpuctl completion zsh)"
_gpuctl() {
    local line program=${(Q)words[1]} before=$compstate[nmatches]
    local -a lines offers
    lines=(${(f)"$(${~program} --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
    [[ $lines[1] == :command* ]] || compset -P 1 '--[^=]#='
    for line in $lines; do
        case $line in
        :files) _files ;;
        :directories) _files -/ ;;
        :command*)
            shift ${line#* } words
            ((CURRENT -= ${line#* }))
            _normal
            ;;
        *) offers+=("${${line%$'\t'}/$'\t'/:}") ;;
        esac
    done
    (($#offers)) && _describe gpuctl offers
    ((compstate[nmatches] > before))
}

if [[ $funcstack[1] == _gpuctl ]]; then
    _gpuctl "$@"
else
    compdef _gpuctl gpuctl
fi
