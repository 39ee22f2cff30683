# Ends every process whose /proc/PID/limits matches the pattern in $1, and their descendants,
# by the same three steps as trees.py. $members lists them, as PID:START_TIME.

visit() { # Adds the process $1 and its descendants. $2, if given, is when it must have started.
    [ "$1" != $$ ] || return # A daemon that dies as it spawns has a tag, and this is its child.
    stat=
    while read -r line; do stat=$line; done <"/proc/$1/stat" # A name may hold a newline.
    [ "$stat" ] && kill -0 "$1" || return
    set -- "$1" "$2" ${stat##*) }
    [ "$3" != Z ] || [ "${20}" -gt 1 ] || return # A zombie with no thread left.
    [ "${2:-${22}}" = "${22}" ] || return
    case "$members " in *" $1:${22} "*) return ;; esac
    members="$members $1:${22}"
    for listing in /proc/"$1"/task/*/children; do
        children=
        read -r children <"$listing"
        for child in $children; do visit "$child"; done
    done
}

survey() {
    known=$members members=
    for member in $known; do visit "${member%:*}" "${member#*:}"; done
    for path in $(grep -lE "$pattern" /proc/[0-9]*/limits); do
        path=${path%/limits}
        visit "${path#/proc/}"
    done
    [ "$members" ]
}

pattern=$1 members=
for signal in 0 TERM KILL; do
    sleep 2 &
    timer=$! is_due=yes
    while [ $is_due = yes ] || kill -0 $timer; do
        # Twice, because a listed process may fork and exit before it is read.
        survey || survey || { kill $timer; exit; }
        if [ $is_due = yes ] || [ $signal = KILL ]; then
            for member in $members; do kill -s $signal "${member%:*}"; done
        fi
        is_due=no
        sleep 0.05
    done
done
