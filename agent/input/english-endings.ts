// Written by test/bench/turns/write-english-endings.js from CMU Sphinx's US English language model. Its notice is in
// docs/licences.md.

/**
 * How much more or less often than usual an English sentence ends on a word, in steps of a factor of √e. "a_large" is a
 * pair of words, and "_yes" is a sentence's first word.
 */
export const ENGLISH_ENDINGS: [score: number, endings: string][] = [
  [-6, `
    _after _all _another _any _are _at _based _be _been _being _big _by _can _can't _cause _could _did
    _didn't _do _does _doesn't _don't _due _even _excuse _for _from _get _given _got _had _have _he _his _how
    _in _instead _is _isn't _it _it's _just _kind _last _long _looking _looks _made _make _most _new _not _of
    _on _once _only _other _plus _pretty _rather _seems _she _she's _should _since _some _somebody _someone
    _sounds _take _tell _that _there _these _they _things _think _this _those _though _to _trying _turns
    _until _was _were _whenever _with _within _without _would _wouldn't _you a a_and a_bad a_beautiful
    a_better a_black a_clear a_fair a_free a_full a_funny a_good a_great a_hard a_live a_long a_matter a_new
    a_police a_political a_security a_short a_single a_small a_sort a_tough a_young able about_one about_to
    about_two according accounted additional after_about after_high again_you all_it all_of all_part all_you
    already_been also_in always_going an an_old an_open and_are and_at and_be and_being and_can and_come
    and_don't and_ended and_find and_for and_from and_get and_got and_had and_has and_have and_having and_he
    and_in and_is and_it and_make and_making and_most and_nobody and_of and_since and_some and_started
    and_they and_those and_told and_try and_was and_what and_which and_while and_with any_of anything_like
    anything_other anything_to are_no are_part are_usually are_willing as as_best as_far as_he as_it as_long
    as_part as_something as_soon as_they at_any away_that back_into bad_for be_part be_such be_totally
    be_very because_he because_it because_so because_there because_they because_you been_part been_trying
    being_in being_on best_for bit_of both_of bothers bringing brought but_after but_are but_at but_did
    but_do but_he but_in but_is but_it but_more but_most but_on but_once but_people but_she but_since
    but_there but_these but_they but_who but_with but_you by_any call_for call_nine can_only can_think
    can't_figure can't_make change_in come_and come_into come_to compared could_care could_think day_in day's
    deemed depending designated didn't_make do_all do_away do_in do_on doctor's doesn't_go doesn't_make
    doing_all don't_consider don't_even don't_just don't_mean don't_seem down_by during eight_or eight_year
    else_in else_you end_of even_in ever_going every_now every_once every_other every_single every_so
    everyone's everything_on exactly_what far_from fifty_or five_or fond for_other for_over for_several
    four_or four_year friends_in from_all from_new from_other from_place from_time gave genuinely get_all
    get_from get_used go_all go_hand go_that god's going_to gonna gonna_have good_to got_all got_to great_for
    guess_you had_much had_no hard_you has_always have_all have_always have_ever have_good have_in have_just
    have_no have_sent having_said he_also he_and he_came he_ended he_or he_sent he_told he'd he's here_in
    here_you here's high_blood his_or home_from home_in home_you how_about how_am how_are how_can how_could
    how_did how_do how_good how_is how_it how_will how_you how'd how's hundred_and hundred_or i i_absolutely
    i_almost i_always i_end i_ended i_finally i_first i_happen i_happened i_kind i_only i_probably i_really
    i_sent i_sort i_still i_talked i_tell i_told i_used i_usually i'd i'd_have i'd_love i'd_much i'd_rather
    i'll i'll_have i'll_take i'll_tell i'm i'm_beginning i'm_definitely i'm_kind i'm_looking i'm_really
    i'm_so i'm_talking i'm_used i've i've_always i've_been i've_ever i've_just i've_never i've_not if if_he
    if_it if_she if_there if_these if_they if_this if_you in_any in_good in_high in_his in_just in_many
    in_most in_new in_north in_other in_real in_recent in_some in_south in_such in_terms increasingly inner
    is_by is_kind is_meant is_only is_part is_sort is_such is_with isn't_going isn't_that it_came it_kind
    it_makes it_may it_this it_turns it_used it'd it'll it's_absolutely it's_all it's_almost it's_kind
    it's_much it's_one it's_part it's_sort it's_such it's_too it's_very job_that just_come just_feel
    just_going just_got just_have just_kind just_make just_need just_north just_part just_sort just_too
    just_trying just_want keep_in kid's know_all know_each know_he know_in know_there lack las last_couple
    last_few last_twenty let let_that let's life_in life_you life's like_any like_being like_for like_he
    like_in like_they live_up long_do long_have long_it los lot_in lot_of made_fun made_in make_any man_in
    man_that many_many many_of may_end may_or maybe_it maybe_there maybe_you me_you mean_for mean_you messed
    messing more_from more_you most_of much_do much_of much_you my my_new my_other never_going never_got
    never_thought next_few next_to nice_to nine_or nine_out nine_year no_amount no_big no_it no_mention
    no_not no_you nobody's nor not_about not_being not_for not_from not_going not_in not_meant not_part
    not_too nothing_to nothing's now_in now_it now_you of_high of_making of_public off_in off_on oh_come
    oh_is old_are old_is on_all on_his on_how once_in once_or once_you one_for one_of one_you only_be
    only_had only_have only_in only_people opt or_am or_in or_is or_it ought our out_by out_in out_of out_to
    out_you over_two overly part_of people_not people_you percent_of person_in place_like place_to play_video
    point_in point_of probably_going problem_that puerto put put_him put_you puts really_that really_thought
    referred referring relying remind reminds rid right_next said_he said_in said_she said_they said_to
    said_you same_with say_you saying_you see_on see_what seen_so seven_or seven_year she_and she_sent
    she_told since_it six_or six_year so_all so_are so_be so_did so_for so_he so_is so_it so_people so_they
    so_you some_of someone's something_along something_in something_other something_to something's sri
    state's stepping supposed sure_it sure_there sure_you team's tells ten_or tend tends than_any than_it
    than_other thank that_any that_come that_comes that_could that_doesn't that_he that_kind that_makes
    that_may that_most that_not that_seems that_she that_should that_these that_they that_those that_would
    that'd that's that's_exactly that's_for that's_going that's_how that's_kind that's_not that's_part
    that's_what that's_where the the_all the_early the_entire the_european the_hot the_kind the_long the_on
    the_only the_perfect the_private the_real the_recent the_united the_very the_white the_working the_you
    their them_you then_do then_in then_it then_there then_they then_you there_can there_could there_have
    there_may there_needs there_should there_will there_you there'd there'll there's there's_all
    there's_going there's_really there's_so there's_too they_already they_also they_always they_probably
    they_sent they_still they_told they'd they'll they're they've thing_to thing_with thing_you things_can
    things_have things_you think_for think_he think_it think_most think_one think_part think_there think_they
    think_you thirty_or this_all this_could this_is this_kind this_may though_you thought_it thought_you
    thousand_and thousand_or three_or three_year through_all time_it time_of time_you times_you to_being
    to_deal to_each to_figure to_kind to_new to_other to_set to_sort to_step try_not twenty_or two_of two_or
    two_year unable underlying up_all us_you waking was_already was_being was_kind was_meant was_sort
    was_such was_trying was_very way_it we we_always we_definitely we_end we_ever we_probably we_still
    we_used we'd we'll we're we've well_for well_it well_not well_on well_thought well_you were_part what_all
    what_am what_are what_can what_could what_did what_do what_does what_goes what_have what_he what_it
    what_made what_should what_sort what_that what_they what_to what_was what_were what_will what_would
    what_you what'd what's what's_going when when_are when_he when_it when_she when_that when_they when_will
    when_you where_are where_can where_did where_do where_does where_he where_is where_it where_that
    where_you where's which_will which_you who_am who_just who_wants who_you who'd why_am why_are why_can't
    why_did why_do why_don't why_is why_it why_should why_you will_always will_still with_all with_any
    with_each with_his with_just without_having woke work_part work_you world_you world's would_love
    would_much would_that yeah_he yeah_they yeah_those year_you years_from yes_or you_end you_may you_might
    you_never you_probably you_seem you_still you'd you'll you're you're_absolutely you're_probably
    you're_really you're_trying you've your your_local`],
  [-5, `
    _about _actually _along _although _am _around _back _before _believe _call _come _either _especially
    _everyone _first _forget _found _going _guess _haven't _hold _less _like _many _now _over _people _say
    _sort _south _such _then _too _try _using a_back a_basic a_best a_big a_certain a_complete a_daily
    a_decent a_different a_difficult a_fifteen a_former a_fun a_happy a_hell a_high a_hot a_huge a_large
    a_low a_much a_normal a_one a_poor a_private a_real a_really a_red a_simple a_sixteen a_special a_total
    a_twenty a_two a_white a_wonderful a_you a_younger about_all about_half about_the about_three actually_it
    actually_one ah_but ah_i ah_this ah_you aimed all_on also_be also_know also_on always_thought am_going
    an_early an_important an_insurance an_international an_older and_asked and_did and_do and_does and_doing
    and_found and_made and_maybe and_none and_not and_once and_other and_probably and_provide and_sent
    and_set and_somehow and_someone and_stay and_that's and_these and_this and_want and_when and_will and_you
    annual any_number any_type anything_that are_all are_beginning are_both are_much are_other are_still
    are_things are_two as_simple assure at at_age at_one attempting attracted back_and back_from back_you
    backed bad_about bad_it be_really be_subject because_that because_this been_really been_two blew bring
    but_a but_all but_because but_for but_not but_something but_that but_that's but_this but_those but_what
    by_a by_no by_way can_definitely can_i can_no can't_believe can't_deal can't_help cause_you china's
    city's convince could_probably day_on day_that day_you dealing depend did_all didn't_have didn't_think
    didn't_want different_from doesn't_do doesn't_have doesn't_mean doesn't_want dollars_in don't_do
    don't_feel don't_have don't_really don't_see don't_want down_and down_from down_on driver's dual else_do
    entire even even_before even_on even_really even_though every every_bit every_ten every_two everybody's
    everything_that everything_you exactly_do family_that far_too feel_more feel_so feel_sorry figuring
    first_five five_year for_about for_doing for_half for_next for_not for_their for_up freaking from_day
    from_one from_south from_two game_that get get_much get_no get_really get_too getting give give_it
    give_me give_us gives giving go_and good_for good_old good_or good_that got_so gotta government_that
    government's grew grocery guess_it guess_this guy's had_access had_another had_so handing hang has
    has_all has_already has_enough has_nothing has_something have_absolutely have_already have_given
    have_great have_on have_really have_so he he_just he_probably he'll he's_going he's_really here_are his
    hong how how_hard how_that how_things how_this how_well how're i_actually i_already i_also i_appreciate
    i_call i_came i_certainly i_consider i_don't i_doubt i_ever i_find i_found i_got i_had i_hate i_hit
    i_kinda i_met i_once i_realize i_recently i_sold i_sometimes i_totally i_truly i_was i_went i'd_be
    i'd_like i'd_probably i'd_really i'll_be i'm_all i'm_going i'm_i'm i'm_just i'm_one i'm_pretty i'm_still
    i've_already i've_also i've_worked if_one if_people if_someone if_something in_about in_different
    in_front in_less in_middle in_on in_twenty in_two in_west inability including inherently intend into_a
    is_being is_going is_i is_in is_much is_totally it_as it_could it_had it_it it_you it's it's_going
    it's_kinda it's_more it's_mostly it's_no it's_pretty it's_probably it's_so it's_two just_a just_another
    just_before just_doing just_for just_look just_more just_on just_over just_show keep kept kids_you
    knocked know_for know_from know_the know_when know_where know_who largely lay laying least_you less_than
    let_me let_us letting like_a like_all like_do like_on lined little_over look_forward looked
    looking_forward lot_on made_her made_him made_sure made_that made_you makes many_other may_have maybe_one
    me_ask me_it me_want me_what mean_i mean_there might might_want mine's money_off money_that more_and
    more_than much_as multiple must my_first my_high my_one my_personal my_two my_whole name's nation's
    nearly needless never never_heard next_ten no_matter no_such no_there not_as not_gonna not_just not_on
    not_want nothing_but nothing_that nothing_you now_that of of_a of_going of_human of_other of_our of_their
    off_from oh_and oh_did one_good one_that one's only only_about only_do only_on only_so onto or_about
    or_are or_did or_do or_maybe or_on or_the out_what over_and people_in people_were people's per person's
    place_you placing play_computer previous probably_one put_all put_that put_too putting quite really_going
    really_hope rely reminded right_about right_and rooting said_there san say_about school's see_all seemed
    seemingly send shall she she_actually she_had she'd she'll she's she's_really since_that since_two
    since_you so_do so_instead so_out so_that so_that's so_this some some_other somebody's something_really
    soviet spends stepped sticking still_doing still_have still_think stuff_like stuff_that stuff_you such_a
    ten_year than_i that_all that_can that_everybody that_everyone that_i'm that_if that_in that_isn't
    that_looks that_made that_needs that_somebody that_that's that_the that_there that_they're that_this
    that_what that_you that_you're that'll that's_one that's_probably the_american the_big the_coming
    the_common the_federal the_first the_florida the_four the_full the_great the_hard the_high the_important
    the_last the_late the_little the_local the_lower the_more the_nature the_needs the_new the_normal
    the_older the_ones the_political the_prime the_really the_sense the_simple the_small the_smaller
    the_specific the_the the_true the_twenty the_wrong their_first then_all then_one there_are there_it
    there_on there_something there_was there_were there's_absolutely there's_another there's_no there's_not
    they they_actually they_all they_both they_call they_cut they_end they_sure they're_also they're_going
    thing_about thing_that things_about think_that's think_this think_what this_isn't this_other this_was
    this_will those_are those_that though_it threw time_for time_in time_that to to_better to_i to_not
    to_pick to_raise to_terms to_their today's took try_and turned two_and two_that unless up_around up_from
    up_in up_that up_this upcoming very via virtually wanna was_all was_going was_in was_part was_pretty
    was_really was_totally way_that way_things way_you we_call we_ended we_just we_really we're_going
    we're_really week_or well_as well_do well_that well_this well_what were_no what_about what_is what_people
    what_the what_this what's_it when_did when_do when_this where_people where_the where'd whether which_can
    while_it while_the while_you whilst who_had who_live who_lives who_want who's why_this will_definitely
    will_have will_kill will_probably with_about with_other with_their with_three with_two work_that would
    would_have wouldn't_be wouldn't_have yeah_it yeah_that's yeah_there yeah_you year_or years_down years_or
    yes_it you_and you_catch you_could you_ever you_for you_happen you_plan you_stick you_talking you're_so
    your_personal`],
  [-4, `
    _ask _because _best _born _but _doing _everybody _follow _go _her _high _hit _know _look _more _much
    _neither _next _or _otherwise _part _public _read _real _remember _running _schools _show _something
    _speaking _start _stay _step _talk _thirty _through _use _want _watch _while _will _young a_a a_bigger
    a_blue a_bunch a_chinese a_christmas a_completely a_credit a_fast a_fifty a_food a_french a_global
    a_higher a_i a_major a_money a_part a_particular a_personal a_possible a_potential a_power a_public
    a_quality a_quick a_safe a_self a_serious a_significant a_similar a_smaller a_strange a_strong a_terrible
    a_thirty a_three a_work a_working able_to about_doing about_fifteen about_four about_ten actual
    actually_really adding affecting after after_one after_ten after_world ah_that ain't all_her all_these
    all_those allow allowing allows almost also_you alter although always always_go america's among amongst
    an_air an_average an_easy and and_actually and_apparently and_before and_but and_buy and_call and_cause
    and_everybody and_everyone and_her and_hit and_how and_know and_neither and_part and_really and_something
    and_sometimes and_that and_use any any_one anything_it anything_you are_able are_going are_likely
    are_more are_really are_so are_that are_three around_two as_as as_close as_low as_someone as_to
    associated at_high avoiding away_from be_all be_completely be_less be_more be_much be_on be_two became
    because_it's because_no because_now because_people becoming been been_living been_on been_so been_too
    before_you being being_so beside between_me between_two big_part biggest bothering britain's brother's
    bury but_now but_one but_other but_so but_sometimes but_then by by_doing by_their came can_actually
    can_also can_call can_either can_lead can_live can_really can_we can_you can't_be can't_really cannot
    carried causing civil climbed cognitive comes committing company's costing could could_also could_i
    could've couldn't country's couple daughter's day_it dealt decided denying did_say did_you didn't
    didn't_mean didn't_really didn't_see do_about do_go do_is do_people do_to do_we do_you doesn't
    doesn't_really doesn't_sound dollars_on don't don't_believe don't_call don't_expect don't_necessarily
    don't_support don't_think don't_trust don't_use down_to dragged drove dug each economic electoral
    encourage enjoying enough_to ensure environmental especially even_said every_three everything's except
    expose extend extremely family's far_as far_more father's feel_about few fewer figured find finding finds
    first_thing focuses focusing for for_different for_his for_no for_public for_so for_some for_three
    for_two for_whatever forcing foreign found_myself founding freaked friends_that from_around from_doing
    from_high fucking geared get_so gets girl's give_him give_you glad go_about go_do go_to good_it good_you
    got got_enough got_two gotten grabbed great_way guess_that had had_all had_anything had_nothing had_this
    had_trouble had_two has_more has_no has_taken has_two have have_also have_another have_better have_free
    have_health have_less have_people have_some have_to having he_ever he_has he_worked he_would he's_one
    here_is here_it here_on here_the highly him_it him_you his_first holy hoping how_does how_far
    how_important how_old hundred_seventy hung husband's i_called i_can't i_completely i_definitely i_get
    i_honestly i_hope i_look i_love i_might i_need i_now i_personally i_plan i_started i_sure i_talk i_wasn't
    i_watched i_wish i_worked i_would i'm_actually i'm_also i'm_i i'm_more i'm_no i'm_not i'm_on i've_gone
    i've_lost i've_yet if_all if_nothing if_that ignoring in in_all in_i in_long in_no in_one in_times in_to
    inform into into_their introduce iraqi is_absolutely is_already is_anything is_exactly is_her is_less
    is_one is_probably is_really is_something is_to is_we is_what it_can it_cause it_has it_looks it_one
    it_sure it_that it_to it's_actually it's_already it's_also it's_exactly it's_it's it's_really it's_that
    just just_about just_be just_gonna just_not just_out just_really just_shows just_so just_something
    keep_me keep_on keep_you keeping keeps kind kind_of kinds know_how know_is know_it's last last_five
    last_person last_ten least_three least_two led let_it let_people let_you lets like_about like_everyone
    like_five like_four like_something like_three like_two live_off long_before long_long look_at looking
    lots lotta love_to made_me make make_fun make_her make_me make_sure make_that make_things make_us
    make_you man's many martial may may_i may_not may_well maybe_something me_about me_to mean_it's
    mean_that's mean_to medical mere might_not million_dollar mom's money_to money_you money's more_it
    more_on most much_much must've my_great my_three my_younger national near need_to needing never_really
    never_said new newly next_five nine_hundred no_but no_longer no_place no_real northern not_be not_doing
    not_i not_one not_saying not_see not_something not_that not_up not_worth occasional of_about of_american
    of_different of_free of_his of_how of_of of_really of_young oh_it oh_so oh_there oh_this olympic on_on
    on_september on_to on_wall one_hell one_or only_good only_person only_place only_thing only_time or_one
    or_you other's our_first out_all out_it out_on out_over out_that outer outta owning people_are people_it
    people_like people_living people_on people_that people_to people_will person_that picked picking
    place_that point_it point_you pointed pointing polar potentially pour president's presidential pretty
    proves pull pulled pulling pushed put_me put_on put_them put_up ranging rather reduce refer refers
    reflects refusing relatively remove right_around right_before right_it right_that right_to right_you rode
    rolled ruining said_about said_do sat saudi say_well saying_there says_you screw see_how seem seems
    sending sends several she_has she_really she_started should should've since_one sit sits sitting slight
    sneak so_it's so_there so_why social solar some_nice some_really some_serious some_type something_about
    something_it something_like something_that something_that's something_you son's starting still still_it
    stood strengthen super surrounding swept take take_up taking talked teenage tell telling tens than
    than_half than_there that_anything that_are that_did that_iraq that_it's that_other that_people that_same
    that_that that_two that_will that's_about that's_another that's_more that's_no that's_really that's_so
    that's_up the_amount the_basic the_black the_central the_daily the_different the_eight the_fast the_five
    the_funny the_global the_good the_harder the_health the_higher the_human the_i the_interesting
    the_international the_iraq the_it the_lives the_low the_lucky the_main the_next the_nice the_nine the_old
    the_red the_sad the_safety the_short the_smart the_special the_ten the_things the_thirty the_type the_use
    the_whole the_younger their_their them_it them_to then_go then_why there_anything there's_also
    there's_anything there's_nothing there's_one there's_something these_are they_ever they_really they_show
    they_try they_would they're_all they're_really they're_so thing_it things_like things_that think_people
    think_something this_particular this_past this_type this_you thought_about thought_there thousand_five
    thousand_nine thousand_seven thousand_six threaten three_different throw throwing thrown thus time_on
    time_when times_when to_about to_actually to_become to_cause to_cut to_force to_give to_look to_point
    to_some to_turn to_want told too_you try_to trying turning two_point under until up_as up_on up_one
    up_you upper use_of usually utterly valentine's various vast violate wake walked want_people want_to
    want_us want_you wanting warn was was_absolutely was_actually was_completely was_exactly was_more
    was_much was_no was_once was_one was_so was_something wasting way_more we_actually we_all we_already
    we_also we_both we_can't we_get we_now we_we we're_all well_before well_over went were were_all were_also
    were_on were_really were_so what_other what_really what_type what's_really when_people when_something
    when_there whenever where which which_is which_means who who_are who_is who_it who_work who_worked
    who_works who've whoever whose why_people will_ever will_i willing wishing with with_five with_four
    with_no without world_that would_also would_not would_really would've wouldn't wouldn't_say wouldn't_want
    wrapped yeah_it's yeah_one yeah_something year_it year_two yes_there yes_you you_call you_deal you_get
    you_it you_look you_must you_point you_show you_to you_would you_you you're_going your_first your_your`],
  [-3, `
    _also _americans _anyone _apart _better _boy _companies _further _happy _hell _here _kids _life _maybe
    _mind _mine _news _others _out _overall _parents _perhaps _personally _post _recently _says _see _so
    _sometimes _somewhere _students _time _up _well _working _world a_broken a_college a_common a_five a_form
    a_four a_fourteen a_gas a_general a_green a_healthy a_history a_horrible a_it a_level a_mind a_more
    a_news a_nice a_peace a_perfect a_period a_press a_rich a_sad a_six a_smart a_specific a_sports a_step
    a_summer a_ten a_top a_true a_twelve a_world about_eight about_five about_how about_six absolute
    accommodate acquire across add affect affects african after_nine against ago_it agricultural aiming
    albeit all_know all_said all_too alongside also_it also_said always_been an_eight an_interesting
    an_internet analyze and_also and_and and_later and_no and_nothing and_now and_people and_show and_so
    and_start and_then and_there and_though and_too and_yet appears applying appreciate are are_already
    are_either are_expected are_getting are_often are_one are_people are_times are_we are_well aren't
    arguably around_one arrange as_easy as_if as_there as_though as_you assess assigned assumed assuming
    at_two attempted au baby's barely based be be_left be_no be_out be_so be_that be_up because become
    becomes been_out been_to been_up been_working believe_there believes besides between_one big biological
    blaming bought breaking brings broader but_again but_also but_here but_how but_right but_today c'est
    calculate can can_get can_go can_have can_see can't can't_do can't_go cant carbon carry carrying catching
    caused certain certainly chasing child's children's chronic claiming clinical closest come commonly
    comparing confront confronted congressional contacted contains contributed corporate cos could_go
    could_it could_we countless craig's creates creating cultural current cutting de declare dedicated defend
    del delete describes designed despite destroy destroying devoted did_he did_i did_she did_they didn't_do
    didn't_say dining do_i do_they do_whatever does_he does_she doing_everything don't_forget don't_watch
    double dozens due earn earning earth's eastern educate el electrical enable end_up enjoyed establish
    estimated ethnic every_one expects extended external extra facial fairly federal feel felt fill finally
    financial find_ways find_yourself finishing fiscal flew flipping floating for_all for_better for_eight
    for_fifteen for_five for_four for_six for_ten forced former fortunately forty forty_year fought
    four_point friend's from full fully gaining generate get_into get_on get_over get_past get_people
    get_yourself getting_back getting_ready give_her give_them given glimpse go_for go_over going got_off
    grab grabbing greatest had_me hadn't hanging hard_it hardly has_anything has_been has_ever hasn't hates
    have_access have_any have_anything have_been have_different have_enough have_had have_i have_killed
    have_much have_something have_they have_trouble have_two have_we have_yet have_you haven't he_didn't
    he_doesn't he_makes he_really he_started held hence hid highest his_his hitting hold holding hopes
    how_bad how_long how_much how_often how_quickly hundred hundred_dollar hundred_eighty hundred_thirty
    i_added i_asked i_began i_hear i_heard i_i i_knew i_lost i_myself i_notice i_read i_seriously i_support
    i_thought i_try i_use i_want i_wonder i_work i'll_do i'll_go i'm_now i'm_too i'm_working if_anyone if_if
    if_so if_things immediate in_areas in_bad in_five in_her in_nineteen in_ten in_this in_three include
    incredibly indicate indicates indoor internal introducing involve is is_also is_definitely is_far is_for
    is_just is_more is_no is_often is_said is_so is_way is_why isn't it_also it_didn't it_doesn't it_even
    it_in it_really it_seems it_was it_with it's_better it's_definitely it's_hard it's_just it's_up judging
    jumped just_do just_go just_outside just_say kicked kinda knock know_exactly know_much know_you knowing
    last_thing last_two latest leading leaning learnt least_one les lesser let_her let_him let_them life_and
    like like_everything like_ten like_there likes literary little little_too live_right local look looks
    loved loves lowest luckily made made_us main maintaining make_him make_yourself making managed managing
    many_different marrying me_of mean_that meets men's mental metropolitan mid mixing modern monetary moral
    moreover most_beautiful mother's moved multi my_old native need newer nine_point ninety no_business
    no_one nobel nobody non not not_everyone not_so not_to now_there nuclear oddly of_all of_any of_i of_two
    of_well of_when of_world off_of oh_now oh_you okay_it oldest one_it only_difference only_reason only_two
    only_way opposed opposing or or_she or_when other_people's out_before out_with outdoor over_one owe owns
    parents' partial particularly partly paying peer people_and persuade pick place_the placed plenty
    political popped popping pre preparing preserve pretend prevent preventing probably projected protect
    protecting proved providing proving pulls punched punish purely pushing put_yourself racial raising ran
    rapid reaches reaching realize realizing really_don't really_really really_want reasonably recent
    recognize reducing refuses regarded regarding regulatory releasing reluctant removing renewable require
    requires residential restore resulted resulting retain richest ridiculously ripped royal ruled rural
    rushing said_well save saw say_when says_it scares scientific secondly see_myself seeing seek sees select
    serves seventy sexual sheer shook should_have should_i should_we shouldn't showed showing shut signed
    silicon simply since slipped so_here so_so solely some_good someone_who sort sounded sounding sounds
    southern specially spend spent spoke sporting staring stating stayed stole strategic strictly submit
    submitting such suddenly sums supporting supreme sure_that surrounded switched take_care takes talk_to
    talking teaches tendency than_five than_two that_america that_an that_children that_everything that_god
    that_her that_it that_lives that_men that_obama that_really that_shows that_things that_type that_while
    that_women that's_why the_ability the_age the_average the_baseball the_bigger the_christmas the_correct
    the_earlier the_easy the_eleven the_fact the_free the_friends the_general the_life the_longer the_major
    the_male the_most the_one the_online the_opinion the_places the_potential the_previous the_quality
    the_rate the_reason the_reasons the_right the_second the_security the_seven the_six the_size the_speed
    the_stock the_stupid the_success the_three the_twelve the_washington the_ways the_weird the_young
    them_and therefore these they_could they_didn't they_don't they_get they_often they_should they_start
    they're_getting they're_they're think think_of thinks those though_there thought_of thought_that thousand
    thousand_eight throughout tied till time_and time_said to_break to_build to_catch to_check to_clean
    to_find to_fit to_focus to_free to_head to_increase to_meet to_no to_really to_respect to_show to_slow
    to_stick to_support to_tell to_test to_try to_two toward towards treating tried tries triple turns twenty
    two_different typically ultra united unlike up_it up_to up_with urban urged us_and used used_to using
    verge vice viewed virtual vitamin want_me wanted was_back was_on was_too wasn't we_said we_work wears
    weighed went_back were_at weren't western what what_if when_things where_there whereas which_case
    which_it who_said who_says whole widely will will_we willingness wiped with_good with_one within woman's
    women's won't wont wooden wore work_at work_for work_on world_trade would_definitely would_i would_you
    yeah_but yeah_that yeah_this yeah_well years' you_already you_didn't you_got you_hit you_make you_really
    you_sound you're_getting you're_in`],
  [-2, `
    _always _anything _bad _bill _children _day _everything _game _god _history _home _john _man _never
    _obama _probably _today _unfortunately _women _work _works _years _yet a_cool a_crazy a_dangerous a_dead
    a_death a_fine a_government a_group a_guy a_heart a_market a_member a_number a_place a_position a_right
    a_sense a_series a_seven a_site a_state a_sweet a_town a_weird a_well about about_seven absorb academic
    accept accepting accused acknowledge acquired acted actively actually addition additionally addressing
    admire admit admitted admittedly advise afford aged agreeing ah_now aka all all_over alleged allegedly
    allergic allowed also alternate always_has always_have always_said am am_i american amount amounts amp
    an_amazing an_area an_i and_go and_good and_help and_here and_said and_say and_today and_work and_yes
    announce another anti anyone's appeared appearing applies appointed approached approaching arab are_too
    argue argued argues arguing artificial as_fast as_much as_quickly as_time ask asked asks associate assume
    ate attacking auto avoid aware back_in back_when banning barack bare basic basically be_pretty
    be_something be_too bearing beat beating beats before_it beg begging believe believed believing belonged
    belongs beneath best best_thing best_way betting between beyond billion bit_too blamed blocking bloody
    blow blown borrow borrowed both bound bout british build built bunch bush's but but_yet buy buying buys
    called calling can_find can_now can_tell can_they can't_tell can't_we capable capture cared carries
    catches central charging cheapest checking chemical chooses chose chunk cited civilian claimed classical
    cleaned clearing collect collecting collective colored come_up commit compare competing concentrated
    concerning conclude conducted confined connecting consider considerable considered considering
    constitutional continuing conventional costa covering create currently cut dad's dare das day_after
    decent decides deciding defending define defined defining definite delivering demanded democratic
    demonstrate demonstrated deny depends deposited deputy describe describing desperately determine
    developing did did_we didn't_know dig digital diplomatic direct directed discussing distinguish does
    domestic don't_agree don't_i donated downloaded dozen drank draws dressed drew dried drop dropped
    dropping drug dumped eager easiest eight_hundred eight_point eight_the eighty elect electric electronic
    elementary eliminate embrace emerging emphasis employ ended england's enjoys enter entered entering
    entitled equivalent essentially eternal european evaluate even_even even_know exact exactly_when examine
    existing expecting explaining express expressed faced fallen fascinated fastest feeding feel_free feels
    fell fifty figure filled filling final find_myself firmly first five_hundred five_point fixing flip flown
    followed following for_one for_people for_too forgive forgot fossil foster found four_hour four_hundred
    fraction front fuckin fundamental fundamentally funniest gained gather gathered generally generating
    get_away get_back get_me get_off giant global go_back go_in go_out goddamn goes going_back going_for
    golden good_at got_back got_in grad grand greater growing grown guarantee had_gone had_time half halfway
    handed handling happily hardest has_gone hate hated hating have_gone have_not have_nothing having_trouble
    he_works heading hear heard heavily heck hedge heightened helping highlight him_in hire historical holds
    hope hoped hopefully how_fast huge hugely human humanitarian hundreds hyper i_a i_go i_live i_needed
    i_remember i_said i_too i_wrote i'm_at i'm_in i'm_sure i've_done i've_said ich ideally identify
    if_anything ignore immune imply implying importantly impose imposed in_fact in_order in_response inclined
    includes indicated indication industrial inevitably influenced initial insist insists inspire inspired
    install integrated intellectual international interpret invest invested involves involving ironically
    is_like is_too islamic israeli issued it_get it_gets it_sounds it_takes it_went it's_clear it's_easier
    it's_like it's_nice it's_now it's_something it's_time join joined joining jumping just_might just_one
    justify keen keep_them kick kicking kids' kill killing kills knew knocking known laid large larger
    largest lasted leads lean learned least lend let_alone like_right like_well liked likelihood likely
    limiting linked listened live_in live_with lived loading loads logged longest look_for looking_at losing
    lot love loving lower lump made_it made_them mainly maintain majority make_it make_them make_up
    manipulate marked massive matched matching maybe me_in me_was meant meanwhile measuring mechanical meet
    mega mention mentions merely micro middle mighty million mini minus misses mixed moderate monthly morally
    more most_expensive most_important most_people mostly mutual my_right named narrow nearest needs
    never_done newest next next_thing ninety_percent normally not_exactly not_his not_quite numerous obama's
    obsessed obviously of_each of_good of_many of_one of_these of_those offend offered offering officially oh
    oh_my olive on on_either on_in on_one on_t one_nine one_way only_one opened opens operated operating
    oppose ordered ordering organize other owned painted pair pakistani palestinian para parked parking
    partially passing passionate pay pays peanut people_said perceive perceived pero personal physical plain
    planning planted played playing pledged plus point_seven poke polling portion posed possibly pouring
    powered practically prefer premier prepare presented pressed pressing presumably pretending pretty_much
    pretty_sure primarily primary prime prior private probably_would problem_is producing prominent promote
    promoting prone proper proposed prove provide provides psychological publish purchasing pure pursuing
    push put_in put_it quoted raise raised rarely reach reached readily real realised realized really_like
    receiving recognise red reflect reflected refused regards regional regular regulate reject relation
    religious remain remained remaining remembering rented repeating replace replacing representing requiring
    returning riding right_in right_well roller roman root rooted rubber ruin said_it said_something same
    satisfy saves saving scare scheduled school_for scored scrap see seen sell selling semi senior sentenced
    separate serial set settle seven_point severely shaped shared shoots should_be should_they shove shown
    signing since_when single sister's six_hundred six_point sixty sized skilled skip slap slept slightly
    slowed slowing small smallest so_now sole solve some_people somebody someone somewhat speaks spending
    spiritual spite sponsored squeeze stand standing stay staying stays stem stored stretched strongest
    strongly struck struggled stuck studied stuffed submitted subsequent suburban such_as suggest suitable
    suited supported supposedly surely surprisingly suspected swiss switching take_advantage take_away
    take_me taken talk targeting taught teach tear technical technically technological tell_me terribly
    than_one that that_is that_many that_said that_says that's_something that's_too the_a the_art the_bad
    the_benefit the_c the_color the_companies the_countries the_couple the_energy the_english the_events
    the_form the_freedom the_guy the_guys the_hands the_hell the_history the_if the_lady the_level the_los
    the_necessary the_number the_people the_person the_rest the_rights the_sports the_two the_value the_when
    the_woman them_in then_again they_can they_know they_need they're_not things_were third thirty this
    thought thousand_dollar thousand_two thousands three_point three_thousand throws tiny to_back to_call
    to_control to_correct to_experience to_hurt to_one to_post to_question to_think told_him told_them tons
    too_many torn toss totally traditional traditionally transferred transform translate traveled travelled
    tremendous tribal tropical truly try tu turn twenty_year ultimate ultimately una unaware unlock upon
    upside urge use used_for uses utter versus very_few visited vocal voted waited waiting walking want
    want_him want_some wants was_he was_i was_like was_she was_time was_told washed washing watched watching
    way_in we_are we_know wear wearing week's weigh well_there were_they were_too what_exactly what_time
    when_when where_where wherever who_doesn't who_don't why wife's will_it will_now will_tell wipe wireless
    wish wished witnessed wonder wondered worn worth would_bring would_it would_they would_we wouldn't_mind
    wrap write yeah_me yeah_now year's years_before yell you you_feel you_will you're_at you're_you're
    youngest`],
  [-1, `
    _again _ah _anyway _certainly _er _funny _good _later _money _nothing _please _said _ya _yesterday a_city
    a_class a_community a_company a_country a_fan a_future a_half a_life a_like a_list a_look a_man a_picture
    a_school a_situation a_system a_way a_whole abandon abandoned ability above access accidentally
    accompanied achieve achieving acting addicted adjust adjusted admits adopt advanced advertise advised
    advocate affirmative afraid agrees ai aim aims all_that all_this along alpha already already_has
    already_have amazed amd an_a an_awesome analysts ancient and_more and_on and_things and_thirty and_twenty
    and_yeah animated announced answering any_kind anybody anyone apparent apparently appeals appear applied
    apply approximately arctic are_for are_they are_you armed around arranged arriving artistic asian aside
    asking aspect aspects assist assured at_that athletic attached attempt attempts attended attract audio
    aunt australian automated automatic automatically average awarded back_on backing bake baked banking
    be_like be_said be_told be_used beaten been_told began begin behind believe_in believe_that belong
    beloved bend bent bigger billions bio bit bitcoin black blame blend bless blowing boarding bold booked
    borrowing bother bothered bottom bounce breast brief bright broad broadband broke bronze builds bulk bump
    buried burn burned burning burnt but_yeah calculated call call_in call_it campaigning can't_i can't_they
    canadian cancel captured cast casual catch catholic caught cause causes cc celebrated cell censor
    centered chairman changing chapter charged charter chatting check checked cheer cherry chew chinese
    choose choosing chosen christopher chrome cia claim clarify classified clean cleaning cleared clearly
    click climb close closer closing coaching colleague collected combine come_across comic coming commented
    commenting committed communist como competent complained complete completely comprehensive concentrate
    connect connected conservation consistently constant constantly consulting consume consumed contact
    contain contemporary continue continued contribute contributing controlled controlling convert converted
    convicted convinced cooling copper copy copyright cost could_find cover covered covers crack cracked
    crappy created credit criminal critical criticize cross crossing crush custom da daily dairy damn dangers
    darker darn dated dating decide declaration declared declining decrease deep deeply defensive definitely
    definition deliberately delicate dependent der des described deserve deserves desire detailed detect
    determined develop developed diagnosed dial diamond didn't_i different digging dire directly discover
    discovered discuss dislike disney distant distinct distributed divided do do_something do_without doctors
    does_it doing dominant dominate dominated don't_we don't_you donate dot doubled doubt download downvote
    drag draw drawing drawn driven drives driving drops du earliest early earned eat eating eats economists
    eddie educated educational edward eighteenth eighth eligible emotional encountered encouraged end endless
    enforce engage enhance enjoy enormous enough_money entertain entirely equally equipped equity essence
    established estimates et ethical eu even_more eventually ever ever_been ever_have everybody everyone
    everytime evolved examined excuse executive exotic expand expanded expanding expect experienced
    experiencing experts explain exploit explore exploring explosive exposed extensive extraordinary facing
    fact fairy falling falls fancy far farther fashioned favorite favourite fbi featured fed feed feeling
    fellow fifth fifty_thousand fighting filed filmed filthy finish firing fits fitting five five_thousand
    fix fled flood flying focus focused follow for_more for_what forbid forget forgetting formal formed fort
    forty_thousand founded four fourth frankly french frequent fresh freshman fried from_where fruits fucked
    fucks funded furthermore fusion gain gauge generic genetic gentle george german get_even get_him get_in
    get_that getting_into gifted go go_on going_in goldman gradually graduated graduating graham grain grants
    graphic greatly greek greenhouse grinding grow grows guaranteed guess_who gulf han handful handle handled
    har hard hard_time hardcore harry has_said have_done have_said have_time hay he_did he_is he_isn't
    he_wants headed hearing heated heating heavier heavy helped her hey hidden hiding high higher hillary hip
    hired hiring historic historically hit honestly hop horribly hostile hosting however humble
    hundred_thousand hurting hydrogen i_believe i_did i_phone ice identified if_any imagine immigrant
    implement implies import impress improve inch increase increased increasing independent index indian
    indicator infinite influential inherited initially innovative insisted instant instead intensive interact
    interactive interested interfere interior interrupt interviewed intimate introduced investing invite
    invited ip iranian irish iron is_about is_he is_there is_this is_used is_who it_is it_isn't it_last
    it_were its japanese jewish jimmy joint jon judge jump jumps junior just_said just_starting kan kissing
    know know_of know_that know_this knows korean labour landed laser last_time lasting latin launched
    lawmakers le lead learn learning leave leaves leaving legal legally legendary lending less liberal lied
    life_with lift lifted lifting like_new like_what like_you liquid listed listen listing lit literal
    literally little_more live live_at live_for live_without living lock locked log long look_like lose loses
    lost lung luther made_of magical major manage managers marry marvel mass maximum mccain me_think mean
    means measured med median mentally mentioned mentioning met metal metro mexican midst mild military
    millions minimum mining minor miss missed mixture mod modest modified monitoring motor mount move moving
    much much_time multiplayer musical my_brother my_dad my_husband my_mom my_mother my_my my_parents
    mysterious n nah nail natural nazi nba necessarily negotiate negotiating nevertheless nexus nfl nine no
    noble none north not_always not_sure nothing_wrong noticed noting notion number nursing obscure observed
    obtain obtained of_this offers official og oh_look old older on_this once one one_point one_thing ongoing
    op's open opening openly or_or or_take orange ordinary organic original originally osama other_thing out
    over overall owed own packed paid palm parallel part participated particular pas passed passenger pearl
    people people_think peoples percentage perfectly perform performed performing perhaps permanent petty
    physically picks piece pile ping pirate piss pissed plastic play play_for play_with playoff plays pleased
    pledge plug police polish politically poor poorest pop pops populated portable pose posted pr pray
    praying predict preferred prep prepared prevented previously priced printed printing probability
    processed produce produces professional profound promised pronounced propose prostate protective proud
    proven provided public pumped purchased pursue pursuit questioning radical rainy raises random randomly
    rank ranked rated rational read reading realistically really really_big rear rebuilding receive received
    recognized recommend recovering recruit reduced reduction refuse regardless registered regret relate
    related remains remember remembered remotely rental renting repeat repeated reported representative
    represented represents rescued researchers researching reserved resolve responsible rest retail returned
    reveal reviewed revolutionary rip risen robust rocket rogue rolling romantic roughly rub ruling run
    running runs rushed russian sacred saddam said_that santa saved say say_it say_that saying scan
    scientists scope scottish scout scroll sealed search searching seasonal second secondary secular see_that
    see_you seeking sells sensible sent serve served serving sets settled seventeenth seventh severe sexually
    shake share she_is shifted shifting shipped shitty shoot short shout shouting sign significant
    significantly signs silver similar similarly six sixth slam slave slice slip smaller smash smells smoked
    so so_what socialist socially soft sold solid solving someplace sometimes sony sorted sorts sought sound
    south southeast spare spark speak speaking special specific specifically spike spit split spoken
    spokeswoman spotted spread spreading stabbed stack stands stare start start_with started starts stated
    steady steal stealing stealth step stephen stick stir stock stop stopped stopping straight streaming
    strict struggling subscribe substantial sudden suffered suggested suggesting suggests sum supports
    sustain sustained swap swear switch t tackle take_him take_in take_them talk_about talks tap tax teaching
    teddy teen tell_him tell_them tell_you temp temporary tempted ten ten_thousand tenth terms terrorist thai
    than_most than_you thankful that_big that's_like the_best the_boy the_choice the_cool the_days the_death
    the_department the_education the_effect the_fine the_former the_fuck the_girl the_idea the_kid the_lines
    the_loss the_man the_name the_problems the_reality the_shit the_space the_stuff the_thing the_threat
    the_university the_way the_word then they_are they_aren't they_did they_like they_said they_want thinking
    thirds thirty_thousand threatened threatening three through tier til to_address to_ask to_attack to_come
    to_face to_hear to_help to_like to_this to_who token told_me tolerate tom tomato ton top tories total
    touched touches touching tourist toxic trace tracked tracking traded trading trained trans transfer
    transformed translated trapped traveling travelling treat treated treats triggered trillion troubled
    trust tuned turkish twentieth twenty_thousand twin two type types typical u uncle understand understands
    unfortunately universal unlimited unrelated upgraded upload usb utility valued variation variety verify
    very_little vicious visiting visual vital volunteer wait walk walks want_them wary was_made was_that wash
    waste watch wave way_too we_did web went_in were_we were_you what_else what_what while white who_who whom
    wide wider wii wiki will_come wind wired with_like withdraw wondering work_with worked working world_war
    worried worry worrying worst would_seem would_think writes written x yelling yield you_are you_been
    you_going you_guys you_in you_said you_saw you_that you_think you_tried you_want you_wanted young`],
  [0, `
    _mm _sorry _totally _two _yeah a_car a_game a_given a_he a_second a_time actually_was after_this ah_yes
    all_about all_are and_fifty and_three and_two and_why as_new as_that at_first at_last be_made be_seen
    been_made being_made being_used believe_you bit_more but_still by_that call_you come_from come_in
    did_that didn't_they didn't_we didn't_you doesn't_he don't_they don't_understand done_this every_time
    few_years first_half first_one first_time for_certain for_this forty_five from_that give_in go_by
    good_looking got_you have_one he_asked he_does he_he help_you i_see i'm_told in_love into_that into_this
    is_new is_now is_she is_which it_all it_be it_did it_does it_goes it_most it_said it's_at just_that
    just_you keep_talking know_why like_these little_bit live_by looking_for love_that love_this maybe_not
    might_think need_you never_was no_idea no_more no_no not_really not_you nothing_more now_on now_what
    of_both of_that of_you on_going on_that once_again one_day one_time or_two other_people probably_not
    probably_will really_is really_was right_on say_this she_did she_does so_little so_much some_more
    start_talking still_is still_looking than_not that_about that_be that_much that_so that's_all that's_who
    the_children the_company the_difference the_least the_money the_news the_police the_public the_question
    the_school the_weather the_what then_what they_do thirty_five thirty_one thirty_two thousand_one
    thousand_people three_times through_that through_this to_another to_believe to_consider to_eat to_last
    to_leave to_people to_read to_somebody to_that to_understand to_watch too_big too_much twenty_three
    very_small want_that was_little was_you watch_that we_do we_go well_put what_gives will_last with_this
    yeah_so you_at you_did you_do you_go you_like you_love you_mean you_say you_using you_wish you're_from`],
  [1, `
    _five _four _nine _ok _sent _six _sure _ten _three a_living a_must a_she a_what a_while aaron abilities
    aboard abortion about_this abuse ac acceptable accessible accidents accomplish accomplished account
    accountability accountable accounts accuracy accurate achievement achievements acquaintances acres action
    actions activists activities activity actor actress actually_are actually_is adams added addiction
    addictive address administration adoption ads adults advance adventure advice adviser affair affairs
    afghanistan africa after_all after_that age agency ages agreed agreement agriculture ahead aids airplane
    airplanes airport airports aisle album albums alcohol alcoholic alert alex alexander alice aliens
    allergies allies ally alternatives always_will alzheimer's amanda amazing amazon ambition ambitious
    ambulance amendment america amusing amy an_end analogy analysis analyst and_eight and_everything and_five
    and_four and_nine and_seven and_six and_such and_ten and_white anderson andy angel angels angle angles
    angry animals animation ankle anne annie anniversary announcement annoying annually another_one answers
    anthony anthrax antibiotics anticipated antonio anxiety anything_new anywhere apart apartment apartments
    apologies apologize apology app appearance appearances appetite apples appointment approaches approval
    april arabia arabic architect architecture are_different are_real area areas arena argentina arkansas
    armor arrangement arrangements arrested arrival arrogant arsenal artist as_always as_such asia asleep ass
    assessment assets assholes assignment assistance assistant association assumptions asthma at_most at_you
    atheist athlete athletes atlanta atm atmosphere attack attacks attendance attention attitude attraction
    attractive auction audience audiences august austin australia authority autumn available avenue avoided
    awake award awards away awful awkward axe babe babies baby background backgrounds backs bacon bacteria
    badass badge badly bag baggage baghdad bags bait ballet ballot balls baltimore bang bankers bankrupt
    bankruptcy banner bar barbara barbecue bargain barrel barrier barry bars basement bases basics basis
    basket bat bath bathroom batman batteries battlefield be_different be_done be_found be_had be_heard
    be_over be_real be_there be_you beach beaches beans beard beast beautiful bed bedroom beds beep beer
    beers bees before_that begun behalf behavior behaviour beijing beings beliefs bell belt bench beneficial
    benefits berlin best_friend bias biased bible bicycle big_if bike bikes bill bills biology birds
    birmingham birthday bizarre blah blank blast blink blog blues board boards boat boats bodies bomb bomber
    bombers bombs bonds bones bonus bonuses boo boobs book books boom boot booth boots border borders bored
    boring boss boston boundaries bowl box boxes boy boys bra brakes brands brazil bread breakdown breakfast
    breakthrough breasts breath breathe breathing brian bride bridge bridges brilliant britain broadway
    brooklyn brother browser brutal buck bucket bucks buddies buddy budget budgets buff buffalo bug bugs
    buildings bull bullets bully bunny business bust butt butter button buttons buyers by_then by_you c cabin
    cabinet cafe caffeine cage cake calendar california calories cam camera camp campaign campaigns camps
    campus can_imagine can_remember cancelled cancer candidate candidates candy canon cans capabilities
    capability capacity capitalism caps car card cards career careers carefully cares caribbean carol carpet
    carrier cart cartoon cartoons cash casino castle casualties cat categories category cats caution cautious
    cave ceiling celebration celebrities cellphone censored censorship center centers centre cents centuries
    century ceremony certainty certificate chains chair chairs challenge chamber champagne champion champions
    championship championships change_that channel channels chaos character characteristics characters
    charges charities charity charlie charlotte charm charming chart charts cheap cheat cheating cheek cheese
    chef chelsea chest chicago chickens chicks child childhood children chin china chips choice choices
    christ christianity christmas chuck cigarette cigarettes cincinnati cinema circle circles circumstances
    circus cities citizen citizens citizenship city civilians civilization clan clarity class classes
    classroom classrooms clay cleaner cleveland clever clients cliff clinic clock clothes clothing clouds
    club clubs clue clues coach coast coat cocaine code codes coffee coin coins coke colds cole collapse
    collapsed collection colorado colors colts columbia columbus com combo come_by come_on comeback comedian
    comedies comedy comics commentary comments commerce commercials commission commitment commons
    communication communism communities community commute companion company comparison compassion compatible
    compensation competition competitors complaint complaints complicated compliment components compromise
    computers con concert concerts conclusion conclusions condition conditioning conditions conference
    confidence confirmed conflict confused confusing congress connection connections cons conscience
    consciousness consent consequences consideration consistency consoles constitution consultant consuming
    consumption content contest context contract contractor contracts contributions controller controversy
    convenience convenient convention conversation conversations conviction cookie cookies cooler cooper
    copenhagen cord corner corporation corps corrected corruption costly costume couch cough counseling
    counselor countries country countryside counts county coup coupons courses court courts cousins coverage
    cow cowboys cows crap crash crashes crazy cream creation creativity creator creatures credibility credits
    creepy crew cricket cried crime crimes criminals cringe crisis criteria criticism crops crowd crowds
    crown cruel crunch crushed cry crying crystal cuba culture cultures cunt cure curiosity currency
    curriculum curse curve custody customers cycle cycles d daddy dallas damage dan dance dancer danger
    dangerous daniel danny darkness darling database date daughters dave davis dawn day daycare days dead
    deaf dealer dear death deaths debate debt debts decade decades december decision decisions deck decline
    declined dedication default defender defense deficit degree degrees delaware delays democracy democrat
    demographic denial denmark dennis dentist denver department departments depressed depression derby
    description desert designer desk desktop destiny destroyed destruction detail details determination
    detroit devastated devastating developer development device devices devil diabetes diagnosis dialogue
    diamonds diary dice dick dicks dictionary didn't_he die died diego dies diet differ difference
    differences difficulties dignity dime dimension dinner diplomacy director disabilities disability
    disabled disadvantage disagree disappointed discipline discount discrimination discussion disease
    diseases dish dishes disk dismissed disorders distance distinction districts disturbing division divorce
    do_it do_this documentary documents dog dogs doing_it doing_so doing_that doing_this doll dollars domain
    donation done_that donna donor donors doom door doors dope doses doug downhill downs downstairs downtown
    downturn dr dragon dragons drain drama dramatically dream dreaming dreams drinks driver drugs drunk dubai
    duck ducks dude dull dumb dungeon dust duties duty dying dylan ear earlier earth earthquake ebay
    economics economy edges edinburgh edition education effect effective eggs ego egypt eighties either
    election elections electricity elevator eleven eliminated elizabeth else em embarrassing emerge emily
    emissions emotion emotions empathy empire employees employer employment ending enemies enemy engineer
    engineering engines england enjoyable enron enterprise entertaining entertainment enthusiasm entrance
    envelope environment epidemic equality equipment era eric error errors escape est establishment ethics
    europe euros eve evening event events ever_had ever_heard ever_since everyday evil evolution exactly
    exactly_that exam exams excellent exception exceptions excitement exciting exclusive excuses executed
    execution exercise exercises exercising exhausted existence exists expectations expense expenses
    expensive experience experiences experiment experiments expertise explanation exploded explosion exports
    exposure expression extremists eyes f face faces facilities facility factor factors factory facts fade
    fail failure failures fairness faith fame fan fare farm farmer fascinating fashion fast faster fatal fate
    favor features feb february fee feedback feelings fees feet females fence festival fever fi fiction field
    fields fifteenth fifties fifty_four fifty_nine fifty_one fifty_six fifty_three fifty_two fighter fights
    files films finals finances financially fingers fired fireworks first_call fish flag flags flair flames
    flavor flawed flaws flesh flexibility flexible flights floor floors florida flowers folder foods fool
    for_her for_that for_us foreigners forest forests format forth forties fortune forty_four forty_nine
    forty_one forty_six forty_three forty_two forum forums foundation fragile frames framework france
    franchise francisco frank fred freedom freedoms freely friday fridge friendship friendships fries
    frightening from_within frustrating frustration fuels fun function functions funeral funny fur furniture
    galaxy gallery gallon gamble gambling game gamers games gangs gap garage garbage garden gardening gardens
    gasoline gate gear geez gem gen generation generations genes genocide genre gentlemen germany gesture
    get_along get_by get_it getting_at ghosts giants gifts gig girl girlfriend glasses glory gloves goals
    goat gods going_on goodbye goods gore gosh gossip got_it grace grade grades graduation grammar
    granddaughter grandma grandpa grandson granted grass greece greed greedy greg grid grief grill groceries
    gross ground grounds groups guardian guess_what guidance guidelines guilt guilty guitar gum gun guns gym
    habit habits hair haiti hall halloween halt hamilton hands happen happened happening happier happiness
    harassment harbor harmful harris hassle hat hats haul haven hawaii hawks he_says headaches headlines
    headphones headquarters heal healing healthier hearts heels heights helmet helpful here heritage hero
    heroes heroin herself hi highlights highway hill hills him him_out himself his_name history hitler hm hmm
    ho hobby holder hole holiday holidays holocaust home homes hometown homework honesty honey honored hood
    hormones horrible horse horses hospital hour hours house household households houston hug hum humanity
    humans humid humidity humor humour hundred_number hungry hunt hunter hurry hurts hussein hype i'm_saying
    ian icon id idea ideas identity ideology idol ignorance ignored ill illnesses illusion imagined
    immediately immigrants immunity implemented impossible impressed improvement improvements in_between
    in_college in_general in_half in_kind in_may in_need in_particular in_private in_public in_there in_you
    inappropriate incident incredible indeed independence india indiana indians individually indonesia
    industries industry inevitable infection infections inflation info information infrastructure ingredients
    initiative injured injuries injury ink innings innovation input inquiry insight inspiration inspiring
    instantly institution institutions instructions instructor instrument instruments intake integrity
    intelligence intense intentions interaction interesting interests internet interpretation intervention
    interview interviews into_you intriguing inventory investigated investigation investment investments iowa
    iphone iran iraq ireland irony is_different is_good isis islam island islands isolation israel issue
    issues it_called it_first it_go it_going it_out it_then it_up it_worked it's_real it's_you italy item
    jacket jackson jail jake jam james jamie jan jane january japan jason jealous jean jeans jeez jeff
    jennifer jeremy jerk jersey jerusalem jessica jets jewelry job jobs joey johnson jokes joking jonathan
    jones jordan jose joseph josh journalism journey joy jr judgement judgment juice julie july june jungle
    justice justified justin k kansas karen karma kate katie keep_going keep_looking keep_trying keith kelly
    ken kentucky kevin keyboard keys kid killer killers kim kindergarten kingdom kit kitchen kitten kitty
    knees knife knives kong korea kyle lab laboratory labs ladder laden lakers lakes lame landscape lane
    language lap laptop laptops last_one later laugh laughing laura lawn lawrence lawsuit lawyer leader
    league leagues leak lebanon lee leg legend legends legislation legs lens leo lesbian lesson levels lewis
    liability libraries library licence license lie lies life lifestyle lifetime like_her like_it like_me
    like_this likewise limitations limits linda line lines lineup linguistics lips lisa list lists literature
    litter little_while liverpool lives loans lobby locally located location locations logic lol london
    lonely loop loot lore loss losses lottery loud louis love_you lovers loyalty lucas luck lucy luggage
    lunch lungs lyrics ma machine machines mad madrid magazine magazines mail maine majors maker makeup males
    mall mama man manager manhattan manufacturer map marathon march margaret margin maria marijuana marines
    mario mark market markets marriage marriages mars mary maryland mask masks masses match matches material
    materials mates matrix matt matters me_going me_know me_out meal meals meaningless meat mechanic
    mechanics medication medications medicine melee memories memory memphis mentality menu mercy merit mess
    messy meter mexico miami mice michelle michigan microwave midnight midwest mike milk mill miller min mind
    minds mindset mine minimal minister minorities minute minutes miracle mirror miserable misery missiles
    missions mississippi mistake mistakes misunderstanding mm mode model models moment mommy monday money
    monica monkey monopoly monster monsters month months mood moon moore morality morals morgan morning
    mortality mortgages moscow mosque most_part motion motivation motive motorcycle mountains mouse mouth
    movement movements movie movies mph mr mrs much_better mud murder murdered murphy muscles museum museums
    music musician my_friend my_god myself myth nails naive naked names nancy narrative nashville nathan
    nation nations nationwide nature nazis nearby neat necessary necessity neck negotiations neighborhood
    neighborhoods neighbors neil nelson nerves nervous nest net netherlands network networks nevada never_did
    never_know news newspaper newspapers nicely nick nickname nigeria night ninety_five ninety_four
    ninety_nine ninety_one ninety_six ninety_three ninety_two noise nomination noon northeast northwest
    norway nose not_new not_real not_working notes noticeable novel novels november now nowadays nowhere nu
    nurse nut nutrition obese objective objects observation obsession occasion occasions occupation occur
    occurs ocean oct october of_hope of_love of_may of_me of_things of_thought of_work offended offense
    offensive office officer offices offs oh_god oh_no oh_oh oh_wait oh_well ohio okay oklahoma olds on_hold
    on_you once_was online ooh op opera operation operations operator opinion opinions opponent oprah
    optimism optimistic option options or_anything or_less or_more or_never or_no or_so or_what or_whatever
    orbit orchestra oregon organisation organization organs origin orlando orleans os other_one others
    ourselves out_there outbreak outcome outcomes outdoors outfit outlet outlook output outrage outrageous
    outstanding oven over_with over_you overhead overseas overtime overweight overwhelming ownership p pa
    pace package packers page pages pain painful paintings pakistan palace palestine pandemic panic pants
    paper papers paperwork parade paradise paragraph paranoid pardon parenting paris park parker parliament
    participants participation parties partner partners partnership party passion passport password pasta pat
    patches path patience patient patients patrick patriots pattern patterns payment payments paypal peace
    peers pen penalties penalty pencil penis penny pentagon pepper performance performances period
    permanently personalities personality perspective philly philosophy phoenix phones photographer
    photography physician physics pi piano pic picky picture pig pigs pill pillow pills pipeline pirates
    pistol pitch pittsburgh pizza place plane planet plate plates platform player please pleasure pm pocket
    pockets poem poetry points poland pole policy polite politician politics polls pollution pond pool poop
    popcorn pope population porch porn portfolio portland position positions possession possibilities
    possible posts potatoes potter pounds poverty powder powers practice practices prayer prayers precise
    precisely prediction predictions preference pregnancy pregnant preparation presentation pretty_good
    prevention pride priest princess principle principles priorities priority prison prisons privacy
    privilege prize probably_is problem problematic problems procedure procedures proceedings process
    processes producer productive productivity products professionals profile profit profitable profits
    program programme programming programs progress project projects promotion propaganda properly properties
    property proportion proposal pros prospects prosperity protection protest protocol provider providers
    province psychology pub publication publicity pulse punished punishment puppy purchases purpose purse
    pussy puzzle python quake qualities quarterback quarters que queen queens question questionable questions
    queue quicker quickly quiet quinn quitting rabbit race races rachel racism racist rage raids rain raining
    ranch randy rang rangers ratings ratio rats rays reader readers realistic reality really_are
    really_pretty reasons recalled receiver recession recipes recognition recommendation recommendations
    records recover recovered recovery reforms refreshing refund regime region regularly regulation
    regulations reid relations relationship relationships relax relaxed relaxing releases relevant relief
    religion religions remarks removed rep repairs replied replies reply reporters republic reputation
    requirement requirements reserves residence resist resistance resolution resolved resort resources
    respects response responses responsibilities responsibility restaurant restaurants restored results
    resume retire retirement retreat reunion reuters revenge revenue reviews reward rewarding rewards
    rhetoric richer rick rifle right rights ring rings riot risky ritual rivals river rivers road robbery
    robots rockets rocks rod roger roles romance rome ron roof rookie room roommates rooms roots rope roster
    rotation rounds route routine row rubbish rude rules runner runway russia ryan s sa sad sadness safe
    safely safer said said_no saints sake salad salaries salary sale salmon salty sam same_way sand sandwich
    sarah sars satisfaction satisfied satisfying saturday say_no scale scandal scandals scary scenario
    scenarios scene scenes schedule scheme schemes scholarship school schooling schools sciences score
    scotland scott scratch screen screens script scrutiny se seafood sean searches season seasons seat seats
    seattle sec seconds secrets sector sectors see_it seeds selection semester sense senses sentence
    sentences sentiment sequel series seriously server servers service services session sessions settings
    settlement setup seventies sexist sexuality sexy shade shadows shakespeare shame shanghai shape
    shareholders sharks sheep sheets shelf shelter shelves shepherd shh shifts shine ship shirt shirts shit
    shock shocking shoe shoes shooter shop shops shore shorts shot shots shoulder shoulders shower siblings
    sick sickness sides sight significance silence silent silly simon simpson simultaneously sin singapore
    singer sisters site sites situation situations sixties sizes skiing skills skin skull sky slavery slaves
    sleep slim slot slots smile smiles smiling smith smoker smokes smooth snack snake snakes snow so_big
    so_far so_long so_small sober socialism society socks soda soil solution solutions solved someday
    sometime song songs soon sorry soul souls soup source sources space spaces spaghetti spain spam span
    spawn speaker speakers specialist species specs spectacular spectrum speculation speech speeches spelling
    spirits sponsors sport spot spotlight spots spouse springs spurs squad squat st stability stadium stage
    stairs stake stamps stan stance standards standpoint stanford starbucks stars starter starters starving
    stat statement states static station stations statistics stats status steak stereotype steve stewart
    still_are stolen stomach stone stones store stores storm storms story straightforward stranger strangers
    strategies strategy straw streak stream streams street streets strengths stressful strike stroke
    structure studio stuff stunning stupid stupidity style styles subject subjective subjects subs subsidies
    substance suburbs succeed succeeded success suck sudan sufficient suggestion suggestions suit suite
    summary summer summit sunday sunlight sunshine superbowl superman supermarket supplies supporters sure_is
    surface surgeon surgery surprise surprises surprising surrender survey surveys survival survive survived
    survivor survivors susan sushi suspects suspicion suspicious swallow sweat sweden sweet swim switzerland
    sword sydney symptoms syria system systems tab table tables tactic tactics tags tail taiwan tale talent
    talents tales taliban tampa tank tanks tape tapes target targets task tasks taste tattoo taxes tea
    teacher team tears techniques technologies technology teenager teens teeth television temple tempting
    tense tent terminal terrible terrific terror terrorists terry testimony tests thailand thanks
    thanksgiving that_far that_long that_mean that_one the_ah the_air the_call the_can the_case the_law
    the_making the_military the_phone the_show the_stand the_talking the_us theater theaters theatre theft
    them them_all them_both them_out themes themselves then_some theory therapist therapy there's_that
    these_things they're_doing thing thirteenth thirties thirty_four thirty_nine thirty_three this_one
    this_point thomas thompson though thoughts thread threat threats throat thumb thunder thursday ti tibet
    ticket tigers time time_comes timeline timer times tip tips tires titan title titles tits to_anyone
    to_everyone to_her to_me to_you toast toe together toilet tokyo tolerance tomatoes tommy tone tongue too
    too_far too_hard too_little too_long too_small tool topic topics tops toronto torture tourism tourists
    tournament tournaments tours towel tower towers town toys tracks tradition traditions tragedy tragic
    trail trailer trainer transaction transactions transformation transition translation transparency
    transplant transportation trap trash treadmill treatment treatments tree trees trend trends trial trials
    tribe trick tricks tricky trip triumph troll trophy trouble troubles truck trucks trunk truth try_that
    tub tuition tunnel turkey turtle tv twenties twenty_nine twenty_one twenty_six twenty_two twins twist
    twitch twitter ty ugly ukraine uncertain uncertainty unclear uncomfortable uncommon unemployed unexpected
    unfair unhealthy uniform uniforms unions unit universe universities unknown unlocked unnecessary
    unpleasant unreasonable unstable up_front up_there updates upgrades upstairs ur us_all usage use_it
    useful useless username usual utah v vacation vaccine vacuum valley values vancouver vault vegas
    vegetables vegetarian vehicle vehicles venue verdict very_much very_well vessel vibe victim victoria
    victory videos vietnam views village violence virgin virginia virus viruses visible vision vitamins void
    volunteers votes vulnerable w wage wages waist waitress wales walker wall walls walmart war warehouse
    warfare warning warranty warren wars was_over was_real washington water waters watson waves way_out wayne
    ways weakness weapon weapons weather website websites wedding wednesday weed week weekends weeks weights
    weird welcome well_being whales what_not wheel wheelchair wheels where_at whites who_knows why_not
    wikipedia williams wilson win window wine wings winner winners wins winter winters wise wishes with_her
    with_that without_you wives wolves wonderful woods worker workforce workout workplace works world worlds
    worldwide worries worse wouldn't_i wouldn't_they wounded wounds wreck wrist writer wrong y yahoo yankees
    yard yards ye yeah yeah_definitely yeah_probably year years yes yet yo york you_from you_live you_out
    you_prefer you_then you're_saying yourself yourselves youtube z zealand zimbabwe zombies zones zoo`],
  [2, `
    _exactly _really a_plus a_start a_thought about_it about_me about_that about_you abroad absurd accent
    accident addict adorable afternoon afterward afterwards again agenda ago ahh alabama alaska alike alive
    all_along all_right alley alone alright altogether and_beyond and_fourteen and_sixteen and_stuff
    and_thirteen and_twelve angeles any_more anyhow anything_else anyway anyways appreciated ar arizona
    around_it around_you as_possible as_well asshole at_all at_best at_it at_large at_once at_will at_work
    autism awesome awhile aye back_then backwards backyard bastard bastards be_great be_it beforehand
    big_deal big_one bitch bitches blessing breaker bronx bud bullshit by_it bye ca canada carolina champ
    cheers closet coincidence confusion congrats congratulations connecticut continent cool correct correctly
    cute dakota dammit day_long deadline dec delicious depressing dessert destination different_things
    differently dilemma direction directions disappear disappeared disappointing disappointment disaster
    disgusting disorder distraction do_both do_so do_that dollars_each down_there duncan each_other ears edit
    else_does elsewhere equation etc even_better even_close ever_made ever_seen ever_was every_day everywhere
    exist existed explode fabulous fantastic fault favorites feel_better fine for_everybody for_everyone
    for_everything for_free for_help for_him for_it for_me for_real for_them for_work for_years for_you
    forever fraud from_it from_me from_there from_you future genius georgia get_going get_started get_there
    giveaway globe good_one good_point good_start goodness gorgeous grandchildren grave guess_not ha
    hampshire handy headache heaven heh hello hers hilarious hobbies horizon idiot idiots illinois illness
    imagination impressive in_california in_common in_english in_it in_person in_school incorrect indoors
    insane intact into_it irrelevant is_ah is_great is_huge is_over is_real ish isn't_he isn't_she it's_over
    itself jenny joke kenya kidding know_best know_better languages last_night last_year lately laughs
    laughter legit liar lightly like_always like_that little_different long_run loser losers louisiana
    love_it lover ma'am madness mana manner marketplace massachusetts mate mi millionaire minneapolis
    minnesota misleading missouri mistaken mo montana moron motherfucker murderer my_life nap ne need_it
    never_will new_one next_one nightmare nineties no_never nonetheless nonsense nope norm nothing_new nuts
    of_control of_him of_it of_need of_there of_thing of_view oh_good oh_okay ok old_one olympics on_it on_me
    on_there on_us once_more one_another oops or_another or_both or_not or_something org ours over_it
    over_there overeating overnight ow own_people pal pathetic paycheck pennsylvania perjury pets ph
    phenomenal phenomenon philadelphia philippines pie playoffs pointless predictable presidency profession
    purposes quo reception regrets retarded revolution ridiculous right_now right_one right_right right_there
    sarcasm sauce say_so scam sen separately si sidebar sigh since_then sir so_good so_on so_pretty so_young
    som some_don't something_different something_else something_new still_there su submission sucks
    surroundings sweetheart sweetie syndrome tasty te tennessee terrifying territory terrorism texas th
    than_ever than_me than_once than_that than_this that_bad that_before that_matter that_out that_way
    that's_good that's_great that's_right that's_that the_internet the_like the_truth theirs these_days thief
    think_not this_before this_out this_way this_week this_year through_it time_around time_being to_happen
    to_it to_them to_us today toes tomorrow tonight too_high too_late tribute true tuesday unacceptable
    unbelievable understandable underwear up_north usa vagina very_pretty wallet was_different was_great
    way_around weekend well_done what_for what_isn't what's_next what's_that what's_up whatnot whoa whore
    wisconsin with_him with_it with_me with_them with_us with_you without_it worthless worthwhile wow ya yay
    yeah_really yeah_sure yeah_totally years_old yep yesterday you_doing you_there you're_right your_life
    your_name yours yup zone`],
  [3, `
    a_try accordingly any_longer anymore asap at_hand bro do_next doesn't_it duh eh ever_after first_place
    for_nothing for_sure go_first gotcha guess_so hah huh isn't_it me_neither me_too of_here of_way oh_really
    one_too same_here that's_it there_too think_so tho ugh versa warlock well_spent whatsoever
    yeah_absolutely yeah_right you_too your_needs`],
];
