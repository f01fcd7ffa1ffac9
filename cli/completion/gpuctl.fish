# Completes gpuctl in fish. For ~/.config/fish/config.fish: gpuctl completion fish | source
function __gpuctl_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l option (string match --regex -- '^--[^=]+=' "$typed")
    set -l value (string replace --regex -- '^--[^=]+=' '' "$typed")
    set -l program (string replace --regex -- '^~/' "$HOME/" $words[1])
    type --query $program; or return
    set --erase words[1]
    for line in ($program --complete $words "$typed" 2>/dev/null)
        set -l offers $line
        switch $line
            case :files
                set offers (__fish_complete_path "$value")
            case :directories
                set offers (__fish_complete_directories "$value")
            case ':command *'
                set -l first (string replace ':command ' '' $line)
                complete --do-complete (string join -- ' ' (string escape -- $words[$first..]) "$typed")
                return
        end
        string join \n -- "$option"$offers
    end
end

complete --command gpuctl --no-files --arguments '(__gpuctl_complete)'
