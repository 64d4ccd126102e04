/** Sounds of hesitation or attention, in any language. */
export const FILLERS =
  'hm, m, uh, um, er, erm, ah, oh, ahem, ha, äh, ähm, euh, ehm, हम्म, हुम्म, उम्म, ओह, хм, м, а, امم, همم, あ, へ, ふん, 음, 아, 呃';

/** Every expression made of one choice from each list, in order. An empty choice leaves its list out. */
const combined = (...lists: string[]): string =>
  lists
    .map((list) => list.split(/,\s*/))
    .reduce((starts, ends) => starts.flatMap((start) => ends.map((end) => `${start} ${end}`.trim())))
    .join(', ');

const ENGLISH_PRAISE = combined(
  ", that's, that is, that was, that sounds, sounds, that would be, that'd be",
  ', really, very, so',
  `good, great, nice, cool, fine, fair, right, true, correct, perfect, excellent, awesome, amazing, wonderful, fantastic,
    brilliant, lovely, sweet, helpful, useful, interesting, kind, good to know, good to hear`,
);
const ENGLISH_THANKS_FOR = [
  combined(
    '+for',
    'the, your, all the, all your',
    'help, time, patience, info, information, explanation, update, advice, answer, tip, reminder',
  ),
  combined(
    '+for',
    'helping, explaining, checking, clarifying, confirming, sharing, telling me, letting me know',
    ', that',
  ),
  '+for that, +for this, +for everything, +for helping me',
].join(', ');

/**
 * Short replies in each language of Deepgram, Sarvam, Azure and OpenAI's Whisper, as recognisers write them. They add to
 * the `words` of a built-in locale. Only turn-taking reads them, so none can grant consent.
 *
 * A row is `yes | listening | thanks | no | stop`. An expression with `*` counts only in a call in its own language, since
 * it is an ordinary word or a name in another. One with `+` counts only after another expression, and one with `>` only
 * before another. A no is listed even with `*`, so that the same word is not taken for another language's yes.
 *
 * The plain yes and no are those of Unicode CLDR 48 where it has a spoken form. The rest is model-labelled, and has not
 * been checked by speakers.
 */
export const SHORT_REPLIES: Record<string, string> = {
  af: 'ja, goed, reg so | reg, ek sien, ek verstaan, dit maak sin, presies, natuurlik | dankie, baie dankie | nee | wag',
  am: 'አዎ, አዎን, እሺ | ትክክል, ልክ ነው, ገባኝ, ገብቶኛል, ጥሩ | አመሰግናለሁ, እናመሰግናለን | አይ, አይደለም | ቆይ',
  ar: 'أيوة, أيوا, إيه, إي, أوكي, أوك, ماشي, حاضر, واخا | آه, أها, صح, مضبوط, مظبوط, تماما, بالضبط, طبعا, أكيد, بالتأكيد, فهمت, مفهوم, واضح, منطقي, هذا منطقي, هذا صحيح, معك حق, جيد, ممتاز, زين | شكرا, أشكرك, مشكور, يعطيك العافية, +لك, +جزيلا | لأ | استنى',
  as: 'হয়, অঁ, ঠিক আছে | বাৰু, ভাল, বুজিলোঁ, বুজিছোঁ | ধন্যবাদ | নহয়, নাই, নালাগে | ৰওক, ৰব',
  az: 'bəli, hə, oldu, yaxşı | aydındır, başa düşdüm, düzdür, əlbəttə, məntiqlidir | sağ ol, sağ olun, çox sağ ol, çox sağ olun, təşəkkür, təşəkkürlər, təşəkkür edirəm | yox, xeyr | dayan, gözlə',
  ba: 'эйе, ярай | аңланым, дөрөҫ, яҡшы | рәхмәт | юҡ | туҡта',
  be: 'так, добра | зразумела, разумею, вядома, згодны, згодна, дакладна, лагічна | дзякуй, дзякую, вялікі дзякуй | не | пачакай, пачакайце',
  bg: 'да, добре, окей | аха, разбирам, разбрах, ясно, точно, точно така, така е, разбира се, има смисъл, логично | благодаря, мерси, много благодаря, +ви, +ти | не | чакай, чакайте, спри',
  bn: 'হাঁ, জি, জ্বি, ওকে | ঠিক, বেশ, বুঝেছি, বুঝলাম, বুঝতে পেরেছি, অবশ্যই, একদম, তাই তো, ভালো, thik ache | ধন্যবাদ, অনেক ধন্যবাদ, থ্যাংক ইউ, থ্যাঙ্ক ইউ, dhonnobad, +আপনাকে',
  bo: 'ཡིན, རེད, ལགས་སོ, ལགས་རེད | ཧ་གོ་སོང, ཡག་པོ་འདུག | ཐུགས་རྗེ་ཆེ | མིན, མ་རེད | སྒུག',
  br: 'ya, mat eo | mat-tre, gwir eo, kompren a ran | trugarez, mersi | nann, ket* | gortoz',
  brx: 'नंगौ, औ, जागोन | मोजां, बुजिबाय | साबायखर | नङा',
  bs: 'da, u redu, važi | dobro, tačno, tako je, razumijem, jasno, naravno, ima smisla | hvala, +vam, +ti, +lijepo, +puno | ne | čekaj, čekajte, stani',
  ca: "sí, d'acord, val*, entesos | molt bé, bé, és clar, clar, exacte, entenc, ho entenc, ja veig, té sentit, perfecte | gràcies, moltes gràcies, merci | no | espera",
  cs: 'ano, jo, no, dobře, ok, okay | jasně, jasné, aha, chápu, rozumím, přesně, přesně tak, určitě, samozřejmě, dobrá, fajn, super, dává smysl, to dává smysl | děkuji, děkuju, díky, dík, +moc, +vám, +mockrát | ne | počkat, počkej, počkejte',
  cy: "ie, ia, iawn, ydw, ydy, oes, do*, ocê | dw i'n gweld, dw i'n deall, wela i, wrth gwrs, yn union, da iawn, gwneud synnwyr | diolch, diolch yn fawr | na, nage, nac ydw | aros, arhoswch",
  da: 'ja, jo, jep, javel, okay | nå, godt, fint, klart, præcis, nemlig, netop, rigtigt, det er rigtigt, selvfølgelig, jeg forstår, forstået, giver mening, det giver mening, det giver god mening | tak, mange tak, tusind tak, tak skal du have | nej | vent',
  de: 'jawohl, jo, jep, okay | alles klar, richtig, sicher, natürlich, verstanden, ich verstehe, das stimmt, macht Sinn, das macht Sinn, ergibt Sinn, das ergibt Sinn, logisch, super, perfekt, sehr gut, klingt gut, passt, ach ja, ah ja, eben | danke, vielen Dank, besten Dank, herzlichen Dank, danke schön, danke sehr, +dir, +Ihnen | nö, ne | Moment',
  doi: 'हां, आहो, ठीक ऐ | अच्छा, खरा, समझी गेआ | धन्नवाद, शुक्रिया | नेईं | रुको',
  el: 'ναι, εντάξει, μάλιστα, οκ, οκέι, ne, nai, entaxi | σωστά, σωστό, ωραία, καλά, βέβαια, βεβαίως, φυσικά, ακριβώς, κατάλαβα, καταλαβαίνω, λογικό, βγάζει νόημα, έγινε, συμφωνώ, τέλεια | ευχαριστώ, σας ευχαριστώ, σε ευχαριστώ, efharisto, +πολύ | όχι | περίμενε, περιμένετε, σταμάτα',
  en: `yea, yah, aye, okey, kay, okey dokey, alrighty |
    makes sense, that makes sense, it makes sense, this makes sense, make sense, that make sense, that does make sense,
    makes perfect sense, that makes perfect sense, makes total sense, that makes total sense, makes a lot of sense,
    that makes a lot of sense, totally makes sense, that totally makes sense, understood, I understand, I get it, I got it,
    got you, gotcha, I know, I hear you, I see what you mean, noted, fair enough, fair point, good point, good idea,
    I agree, agreed, indeed, absolutely, definitely, certainly, totally, of course, for sure, sure thing,
    ${ENGLISH_PRAISE}, that works, that helps, you're right, you are right, carry on, keep going, um hm,
    no problem, no worries, not a problem, well>, +please,
    +then, +sir, +ma'am, +madam, +mate, +man, +Ava |
    thanks, thank you, thank, many thanks, cheers, appreciate it, appreciate that, I appreciate it, I appreciate that,
    much appreciated, +so much, +very much, +a lot, +a ton, +a bunch, ${ENGLISH_THANKS_FOR} |
    nah, uh uh, nuh uh | hold on, hang on, uh oh`,
  es: 'okey, ándale, órale, sale*, dale* | ya, ya veo, entendido, lo entiendo, comprendo, tiene sentido, eso tiene sentido, cierto, es cierto, es verdad, correcto, así es, eso es, exactamente, efectivamente, por supuesto, desde luego, claro que sí, perfecto, genial, muy bien, está bien, listo, ujú, +señor, +señora | gracias, muchas gracias, muchísimas gracias, mil gracias, muy amable, te lo agradezco, se lo agradezco',
  et: 'jah, jaa, okei, olgu | hästi, selge, just*, täpselt, õige, muidugi, saan aru, sain aru, arusaadav, loogiline, mhmh | aitäh, tänan, suur tänu | ei | oota, oodake',
  eu: 'bai*, ados, bale* | ondo, oso ondo, ederki, noski, hori da, ulertzen dut, zentzua du | eskerrik asko, mila esker | ez | itxaron',
  fa: 'بله, آره, باشه, چشم, اوکی | خب, خوبه, درسته, آها, آهان, دقیقا, البته, حتما, فهمیدم, متوجهم, متوجه شدم, منطقیه, عالیه | ممنون, ممنونم, خیلی ممنون, مرسی, متشکرم, تشکر | نه, نخیر, خیر | صبر کن, صبر کنید',
  fi: 'kyllä, joo, juu, okei | niin, nii, no*, no niin*, selvä, aivan, just*, totta, hyvä, tietysti, ymmärrän, ahaa, vai niin, käy järkeen, kuulostaa järkevältä, kuulostaa hyvältä | kiitos, kiitti, kiitoksia, +paljon | ei | odota, hetkinen',
  fo: 'ja, júm, í lagi | gott, eg skilji, júst | takk, takk fyri | nei | bíða',
  fr: "okay, ouaip | entendu, compris, j'ai compris, je comprends, bien sûr, tout à fait, absolument, effectivement, en effet, c'est ça, c'est vrai, c'est clair, c'est logique, c'est noté, logique, ça a du sens, ça fait sens, ça se tient, ça marche, très bien, parfait, super, génial, ah bon, bon | merci, je vous remercie, je te remercie, +beaucoup, +madame, +monsieur",
  ga: 'tá, is ea, sea*, ceart go leor | tuigim, cinnte, go maith, go díreach, tá ciall leis sin | go raibh maith agat, go raibh míle maith agat | níl, ní hea | fan*',
  gl: 'si, vale, de acordo | claro, entendo, xa, xa vexo, moi ben, ten sentido | grazas, moitas grazas | non | agarda, espera',
  gu: 'હાં, હાજી, ઓકે | જી, અચ્છા, ભલે, સાચું, સાચી વાત, ચોક્કસ, સમજાયું, સમજી ગયો, સમજી ગઈ, barabar, +છે | આભાર, ખૂબ આભાર, ધન્યવાદ, થેન્ક યુ, થેંક યુ, aabhar',
  ha: "eh*, i*, to*, toh*, na'am | na*, na gane, gaskiya, haka ne, yauwa, madalla | na gode, mun gode | a'a* | tsaya, jira*",
  haw: "'ae*, hiki nō | maika'i, pololei, maopopo | mahalo, mahalo nui, mahalo nui loa | 'a'ole | kali*",
  he: 'כן, בסדר, אוקיי, אוקי | טוב, נכון, בטח, ברור, בדיוק, כמובן, הבנתי, אני מבין, אני מבינה, הגיוני, זה הגיוני, סבבה, מעולה, אהה | תודה, +רבה, +לך | לא | רגע, חכה, חכי, עצור',
  hi: `यस, जी हाँ, haa, hanji, theek hain |
    अच्छा ठीक, समझा, समझी, समझ गया, समझ गई, समझ गयी, समझ आ गया, समझ में आ गया, मैं समझ गया, मैं समझ गई, सही बात, सही कहा,
    बढ़िया, बहुत बढ़िया, बहुत अच्छा, ज़रूर, राइट, samajh gaya, samajh gayi, samajh aa gaya, samjha, sahi baat, sahi kaha,
    badhiya, achcha, zaroor, +है, +सर, +मैडम, +hai |
    धन्यवाद, शुक्रिया, बहुत धन्यवाद, बहुत बहुत धन्यवाद, बहुत शुक्रिया, बहुत बहुत शुक्रिया, थैंक यू, थैंक्यू, थैंक्स, dhanyavaad,
    dhanyavad, dhanyawad, shukriya, bahut shukriya, bahut dhanyavaad, +आपका, +सो मच | ना, नो, na`,
  hr: 'da, u redu, može | dobro, točno, tako je, razumijem, jasno, naravno, ima smisla, to ima smisla | hvala, +vam, +ti, +lijepa, +puno | ne | čekaj, čekajte, stani',
  ht: 'wi, dakò, oke | mwen konprann, se vre, se sa, byen, sa fè sans | mèsi, mèsi anpil | non | tann',
  hu: 'igen, jó, oké, rendben, ja | persze, értem, világos, pontosan, így van, igaz, hogyne, természetesen, logikus, van értelme, jól van, ühüm | köszönöm, köszi, kösz, +szépen | nem | várj, várjon, állj',
  hy: 'այո, հա, լավ, եղավ | հասկացա, հասկանում եմ, հասկանալի է, պարզ է, ճիշտ է, իհարկե, տրամաբանական է | շնորհակալություն, շնորհակալ եմ, մերսի | ոչ, չէ | սպասիր, սպասեք',
  id: 'ya, baiklah, siap | paham, saya paham, mengerti, saya mengerti, ngerti, begitu, gitu, masuk akal, itu masuk akal, tentu, setuju, bagus, sip*, +pak, +bu, +kak, +deh | terima kasih, makasih, +banyak | tak, enggak, gak, bukan',
  is: 'já, jú, ókei, allt í lagi | einmitt, akkúrat, ég skil, skil, rétt, auðvitað, flott, gott, það meikar sens | takk, takk fyrir, þakka þér, þakka þér fyrir | nei | bíddu',
  it: 'okay, va bene così | ho capito, capito, giusto, vero, è vero, chiaro, certamente, esattamente, infatti, ha senso, questo ha senso, perfetto, benissimo, ottimo, ecco | grazie, mille grazie, molte grazie, ti ringrazio, la ringrazio, +mille, +tante',
  ja: 'オーケー, オッケー, hai* | そうです, そうですか, そうだね, そうか, そっか, そうなんですね, そうなんだ, ですよね, わかりました, 分かりました, わかった, 分かった, わかります, 分かります, 了解, 了解しました, 承知しました, 確かに, たしかに, その通り, もちろん, 納得, 納得しました, いいですね, いいね, naruhodo, +です, +ね | ありがとう, 有難う, どうも, arigato, arigatou, +ございます, +ございました | ううん, いえ, 違う, 違います | ちょっと',
  jv: 'iya, inggih, nggih, yo, yoh | bener, leres, ngerti, paham, ngono, apik | matur nuwun, suwun | ora*, mboten | sik*, mengko',
  ka: 'კი, დიახ, ჰო, ხო, კარგი | გასაგებია, მესმის, გავიგე, მართალია, ზუსტად, რა თქმა უნდა, ლოგიკურია | მადლობა, გმადლობთ, დიდი მადლობა | არა | მოიცა, მოიცადეთ',
  kk: 'иә, ия, жарайды, мақұл | жақсы, түсінікті, түсіндім, дұрыс, әрине | рахмет, рақмет, көп рахмет | жоқ | тоқта, күте тұрыңыз',
  km: 'បាទ, ចាស, ចា៎, ចា, អូខេ | មែន, មែនហើយ, ត្រូវហើយ, យល់ហើយ, ខ្ញុំយល់, បាន, ល្អ | អរគុណ, +ច្រើន | ទេ, អត់ទេ | ចាំ, ឈប់',
  kn: 'ಹಾ, ಹಾಂ, ಓಕೆ, ಆಯ್ತು, ಆಯಿತು, haudu, howdu | ಅರ್ಥವಾಯಿತು, ಅರ್ಥ ಆಯ್ತು, ಗೊತ್ತಾಯ್ತು, ನಿಜ, ಖಂಡಿತ, ಸರಿಯಾಗಿದೆ | ಧನ್ಯವಾದ, ಧನ್ಯವಾದಗಳು, ಥ್ಯಾಂಕ್ಸ್, ಥ್ಯಾಂಕ್ ಯು',
  ko: '넵, 넹, 오케이, ne | 어, 그래, 그래요, 그렇죠, 그렇구나, 그렇네요, 그렇습니다, 맞아, 맞습니다, 맞네요, 알겠습니다, 알겠어요, 알겠어, 알았어, 알았어요, 좋아, 좋아요, 좋습니다, 좋네요, 물론이죠, 이해했어요, 이해했습니다, 이해돼요, 말이 되네요, 일리가 있네요 | 감사합니다, 감사해요, 고맙습니다, 고마워, 고마워요, 정말 감사합니다 | 아니오, 아닙니다 | 잠시만, 잠시만요, 잠깐만요',
  kok: 'हय, व्हय, बरें | समजलें, कळ्ळें, सारकें, खरें | देव बरें करूं, धन्यवाद, दिनवास | ना, न्हय, नाका | राव',
  ks: 'آ, اوا, آہن حظ, ٹھیک چھُ | اچھا, صحیح, پوز | شُکریہ, مہربانی | نَہ',
  la: 'ita*, ita vero, sic*, certe | recte, bene, intellego, sane* | gratias, gratias ago, gratias tibi ago | non, minime | mane*',
  lb: 'jo, an der Rei | gutt, genau, kloer, ech verstinn, dat mécht Sënn | merci, villmools merci | nee | waart',
  ln: 'iyo, íyo, ee* | malamu, nayoki, ya solo | matondi, matondo, melesi | te*, tɛ̂ | zela',
  lo: 'ແມ່ນ, ເຈົ້າ, ໂດຍ, ໂອເຄ, ຕົກລົງ | ເຂົ້າໃຈ, ຖືກຕ້ອງ, ໄດ້, ດີ, +ແລ້ວ | ຂອບໃຈ, +ຫຼາຍ | ບໍ່ | ຖ້າກ່ອນ, ຢຸດ',
  lt: 'taip, jo, gerai | aišku, supratau, suprantu, žinoma, tiesa, teisingai, būtent, logiška, puiku | ačiū, dėkui, dėkoju, labai ačiū | ne | palauk, palaukite',
  lv: 'jā, labi | skaidrs, saprotu, sapratu, protams, pareizi, tieši tā, loģiski | paldies, liels paldies | nē | pagaidi, pagaidiet',
  mai: 'हँ, जी, ठीक अछि | अच्छा, बेस, बुझलहुँ, बुझि गेलहुँ | धन्यवाद | नहि, नै | रुकू',
  mg: 'eny, eka, ekena | marina*, azoko, tsara, mazava | misaotra, misaotra betsaka | tsia | andraso',
  mi: 'āe, ka pai | tika, kei te pai, kua mārama | ngā mihi, kia ora*, tēnā koe* | kāo, kāore | taihoa',
  mk: 'да, добро, во ред, важи | разбирам, јасно, точно, така е, секако, има смисла | благодарам, фала, ви благодарам, +многу | не | чекај, чекајте',
  ml: 'അതേ, ഓക്കേ, ഓക്കെ, ഓകെ, ആ, athe | ഉം, മനസ്സിലായി, മനസിലായി, ശരിയാണ്, ശരിയാ, തീർച്ചയായും, കൊള്ളാം, ആണോ, shari | നന്ദി, വളരെ നന്ദി, താങ്ക്സ്, താങ്ക് യു, താങ്ക്യൂ, nanni',
  mn: 'тийм, тиймээ, за, тэгье | ойлголоо, ойлгомжтой, зөв, мэдээж, сайн байна | баярлалаа, их баярлалаа | үгүй | хүлээ, байз',
  mni: 'হোয়, ꯍꯣꯏ, য়ারে, ꯌꯥꯔꯦ | খঙলে, ꯈꯪꯂꯦ, চুম্মি, ꯆꯨꯝꯃꯤ | থাগৎচরি, ꯊꯥꯒꯠꯆꯔꯤ | নত্তে, ꯅꯠꯇꯦ',
  mr: 'हां, ओके | बर, बरं का, अच्छा, समजलं, समजले, कळलं, कळले, खरंय, खरं आहे, नक्की, छान, barobar, +आहे | धन्यवाद, खूप धन्यवाद, आभारी आहे, थँक्यू, थँक यू, थँक्स',
  ms: 'ya, baik, baiklah, okey | betul, faham, saya faham, begitu, masuk akal, setuju, bagus | terima kasih, +banyak | tidak, tak, bukan | tunggu, sekejap',
  mt: 'iva, owkej, tajjeb | sewwa, fhimt, eżatt, mela*, veru, jagħmel sens | grazzi, +ħafna | le* | stenna',
  my: 'ဟုတ်, ဟုတ်ကဲ့, ဟုတ်တယ်, အင်း, အိုကေ | ကောင်းပြီ, မှန်တယ်, နားလည်ပြီ, နားလည်ပါတယ်, ဟုတ်ပါတယ်, +ပါ | ကျေးဇူး, ကျေးဇူးတင်ပါတယ် | မဟုတ်ဘူး, ဟင့်အင်း | ခဏ',
  ne: 'हो, हजुर, हुन्छ, हस्, हवस्, ठीक छ, ठिक छ | ल, अँ, ए*, बुझें, बुझेँ, सही हो, राम्रो | धन्यवाद, धेरै धन्यवाद | होइन, हैन, छैन | पर्खनुहोस्, पर्खनुस्',
  nl: 'jawel, jazeker, akkoord, okay | juist, inderdaad, natuurlijk, duidelijk, begrepen, ik snap het, snap ik, ik begrijp het, dat klopt, logisch, dat is logisch, klinkt logisch, klinkt goed, is goed, mooi, top*, +hoor | bedankt, dank je, dank u, dank je wel, dank u wel, hartelijk dank, heel erg bedankt | neen',
  nn: 'ja, jau, greitt | eg forstår, eg skjønar, det gjev meining, nettopp | takk, tusen takk | nei | vent',
  no: 'ja, jo, jepp, javel, greit, okei | akkurat, nettopp, riktig, stemmer, det stemmer, skjønner, jeg skjønner, jeg forstår, selvfølgelig, klart, bra, fint, gir mening, det gir mening | takk, tusen takk, mange takk, takk skal du ha | nei | vent, stopp',
  oc: "òc, d'acòrdi | plan*, compreni, segur, es vertat | mercé, mercés, mercé plan | non | espèra",
  or: 'ହଁ ଆଜ୍ଞା, ଆଜ୍ଞା, ହଉ, ଓକେ, ଠିକ ଅଛି | ଠିକ୍, ବୁଝିଲି, ବୁଝିଗଲି, ନିଶ୍ଚୟ, ଭଲ | ଧନ୍ୟବାଦ, ବହୁତ ଧନ୍ୟବାଦ',
  pa: 'ਆਹੋ, ਓਕੇ, ਠੀਕ ਆ, aaho | ਠੀਕ, ਸਹੀ, ਸਹੀ ਗੱਲ, ਚੰਗਾ, ਵਧੀਆ, ਸਮਝ ਗਿਆ, ਸਮਝ ਗਈ, +ਹੈ | ਧੰਨਵਾਦ, ਬਹੁਤ ਧੰਨਵਾਦ, ਸ਼ੁਕਰੀਆ, ਮਿਹਰਬਾਨੀ, ਥੈਂਕ ਯੂ',
  pl: 'no, ok, okay, okej, w porządku | aha, właśnie, racja, prawda, zgadza się, oczywiście, pewnie, super, świetnie, ma sens, to ma sens, logiczne | dziękuję, dzięki, bardzo dziękuję, +bardzo, +wielkie | | chwila, chwileczkę, zaczekaj',
  ps: 'هو, سمه ده, ښه | پوه شوم, صحیح ده, بالکل | مننه, ډېره مننه, ډیره مننه | نه | صبر',
  pt: 'tá bem, está bom, tudo bem, beleza | entendo, percebo, percebi, compreendo, entendido, faz sentido, isso faz sentido, isso, isso mesmo, é, é verdade, verdade, pois é, exato, exatamente, com certeza, perfeito, ótimo, legal*, aham, sei* | obrigado, obrigada, muito obrigado, muito obrigada, valeu | | peraí',
  ro: 'da, bine, în regulă, de acord | sigur, desigur, corect, exact, așa, așa e, așa este, înțeleg, am înțeles, clar, are sens, e logic | mulțumesc, mersi, vă mulțumesc, +mult, +frumos | nu | stai, stați, așteaptă',
  ru: 'окей, ок, ну да | так, понял, поняла, я понял, я поняла, понимаю, верно, точно, именно, правильно, согласен, согласна, логично, это логично, имеет смысл, это имеет смысл, разумеется, отлично | спасибо, большое спасибо, благодарю, spasibo, +большое, +вам, +тебе | не, неа | погоди, погодите',
  sa: 'आम्, अस्तु, बाढम् | सत्यम्, सम्यक्, साधु, अवगतम्, उत्तमम् | धन्यवादः, धन्यवादाः | न, नहि, मास्तु | तिष्ठतु',
  sat: 'ᱦᱮᱸ, ᱦᱚᱸ, ᱦᱚᱭ, ᱴᱷᱤᱠ ᱜᱮᱭᱟ | ᱴᱷᱤᱠ, ᱵᱮᱥ, ᱟᱪᱪᱷᱟ | ᱥᱟᱨᱦᱟᱣ | ᱵᱟᱝ',
  sd: 'ها, هائو, جي, ٺيڪ آهي, हा, ठीक आहे | صحيح, برابر, چڱو, سمجهي ويس | مهرباني, وڏي مهرباني, شڪريو, महिरबानी | نه, न | ترسو',
  si: 'ඔව්, හරි, හා | හොඳයි, තේරුණා, මට තේරෙනවා, ඇත්ත, ඇත්තටම | ස්තූතියි, ස්තුතියි, බොහොම ස්තූතියි | නැහැ, නෑ, නැත, එපා | ඉන්න',
  sk: 'áno, hej*, no, dobre, ok, okay | jasné, jasne, chápem, rozumiem, presne, presne tak, určite, samozrejme, dáva zmysel, to dáva zmysel | ďakujem, vďaka, díky, +pekne, +vám | nie | počkať, počkaj, počkajte',
  sl: 'da, ja, v redu, prav, velja | dobro, razumem, seveda, točno, tako je, drži, jasno, logično, smiselno | hvala, najlepša hvala, +lepa, +vam | ne | počakaj, počakajte',
  sn: 'hongu, ehe, zvakanaka | ndanzwisisa, ndizvo, chokwadi | ndatenda, maita basa, mazvita | kwete, aiwa* | mira*',
  so: 'haa, haye, waa hagaag | waa sax, waa run, waan fahmay | mahadsanid, waad mahadsan tahay | maya* | sug',
  sq: 'po, në rregull, dakord | mirë, kuptoj, e kuptoj, e kuptova, saktë, sigurisht, ashtu është, ka kuptim | faleminderit, +shumë | jo | prit, prisni',
  sr: 'да, у реду, важи, da, u redu, važi | добро, тачно, тако је, разумем, јасно, наравно, има смисла, dobro, tačno, tako je, razumem, jasno, naravno, ima smisla | хвала, hvala, +вам, +пуно, +лепо, +vam, +puno, +lepo | не, ne | чекај, čekaj, стани, stani',
  su: 'enya, muhun, sumuhun | leres, ngartos, kitu, sae | nuhun, hatur nuhun | teu, henteu | antosan',
  sv: 'ja, jo, japp, javisst, okej | jaha, visst, precis, just det, exakt, absolut, självklart, stämmer, det stämmer, jag förstår, förstår, bra, låter bra, det låter bra, låter rimligt, det låter rimligt, det låter vettigt, logiskt | tack, tackar, tusen tack, +så mycket | nej, nä | vänta, stopp',
  sw: 'ndiyo, ndio, sawa, naam, haya* | kweli, ni kweli, vizuri, naelewa, nimeelewa, kabisa, inaeleweka, poa | asante, ahsante, shukrani, nashukuru, +sana | hapana, la* | subiri, ngoja',
  ta: 'ஓகே, ஆமாங்க, சரிங்க, aama, aamaam, seri, sari* | ம், ம்ம், புரிகிறது, புரியுது, புரிந்தது, புரிஞ்சுது, சரிதான், கண்டிப்பா, கண்டிப்பாக, நல்லது, கரெக்ட் | நன்றி, ரொம்ப நன்றி, மிக்க நன்றி, தேங்க்ஸ், தேங்க் யூ, nandri | இல்ல, வேணாம்',
  te: 'ఓకే, అలాగే, అవునండి, సరేనండి, ఔను, avunu, sare | ఆ, ఊ, హా, అర్థమైంది, అర్థం అయింది, అర్థమయ్యింది, నిజమే, మంచిది, తప్పకుండా, కరెక్ట్, +అండి | ధన్యవాదాలు, చాలా ధన్యవాదాలు, థాంక్స్, థాంక్యూ, థ్యాంక్స్, థ్యాంక్ యూ',
  tg: 'ҳа, бале, хуб, майлаш | фаҳмидам, фаҳмо, дуруст, албатта | раҳмат, ташаккур | не | истед, сабр кунед',
  th: 'ใช่, ครับ, ค่ะ, ครับผม, จ้ะ, จ้า, โอเค, ตกลง | ได้, อืม, อือ, อ๋อ, เข้าใจ, ถูกต้อง, จริง, ดี, แน่นอน, รับทราบ, มีเหตุผล, สมเหตุสมผล, เห็นด้วย, +แล้ว, +เลย, +นะ, +คะ | ขอบคุณ, ขอบใจ, +มาก | ไม่, ไม่ใช่ | เดี๋ยว, หยุด, รอ',
  tk: 'hawa, bolýar | düşnükli, düşündim, dogry, gowy, elbetde | sag bol, sag boluň | ýok | garaş',
  tl: 'oo, opo, oho, sige, okey | tama, ayos, oo nga, ganun pala, naiintindihan ko, gets ko, siyempre, may katuturan, +po | salamat, maraming salamat | hindi*, ayoko, huwag | teka, sandali',
  tr: 'tamamdır, olur, oldu | hı hı, anlıyorum, anlaşıldı, doğru, haklısın, haklısınız, mantıklı, çok mantıklı, tabii ki, tabi, elbette, kesinlikle, güzel, harika, iyi | teşekkürler, teşekkür ederim, çok teşekkürler, çok teşekkür ederim, sağ ol, sağ olun | yok',
  tt: 'әйе, ярар, ярый | аңладым, аңлашыла, дөрес, яхшы, әлбәттә | рәхмәт, зур рәхмәт | юк | тукта',
  uk: 'так, добре, гаразд, окей | ага, угу, авжеж, звісно, звичайно, зрозуміло, розумію, зрозумів, зрозуміла, згоден, згодна, саме так, точно, логічно, має сенс, це має сенс, чудово | дякую, дуже дякую, щиро дякую, спасибі, +вам, +тобі | ні | зачекай, зачекайте, почекай, стривай',
  ur: 'اوکے, جی ہاں | ٹھیک, صحیح, درست, صحیح ہے, صحیح بات ہے, ضرور, سمجھ گیا, سمجھ گئی, سمجھ آ گئی, بہت اچھا | شکریہ, بہت شکریہ, بہت بہت شکریہ, مہربانی, تھینک یو, +آپ کا | نہ',
  uz: "ha, xo'p, mayli | yaxshi, tushunarli, tushundim, to'g'ri, albatta, mantiqli | rahmat, katta rahmat, tashakkur | yo'q | to'xta, to'xtang, kuting",
  vi: 'dạ, ừm, ờ, đồng ý | đúng, đúng vậy, phải, hiểu, tôi hiểu, em hiểu, ra vậy, ra thế, có lý, hợp lý, chính xác, tất nhiên, tốt, à, +rồi, +ạ, +nhé | cảm ơn, cám ơn, xin cảm ơn, +bạn, +em, +anh, +chị, +nhiều, +rất nhiều',
  wuu: '是个, 好个, 对个 | 晓得, 晓得了, 有道理 | 谢谢侬 | 勿是, 勿要, 弗是 | 等一歇',
  yi: 'יאָ, יא, גוט | ריכטיק, אַוודאי, איך פֿאַרשטיי | אַ דאַנק, אַ שיינעם דאַנק | ניין | וואַרט',
  yo: 'bẹ́ẹ̀ni, bẹẹni, beeni, ó dáa, o daa | ó yé mi, o ye mi, òótọ́ ni | ẹ ṣé, o ṣé, ẹ ṣeun, o ṣeun, e se* | rárá, rara*, bẹ́ẹ̀kọ́ | dúró',
  yue: '係, 系, 好, 得 | 啱, 明, 明白, 知道, 冇錯, 冇错, 冇問題, 冇问题, 有道理, 原來係咁, +呀, +啊, +喎, +嘅, +啦, +喇 | 多謝, 多谢, 唔該晒, 唔该晒, 唔該*, 唔该*, +晒 | 唔係, 唔系, 唔好, 唔使, 唔得 | 等陣, 等阵, 咪住',
  zh: `是, 行, 可以, 好嘞 |
    哦, 噢, 嗯哼, 没错, 沒錯, 对的, 對的, 当然, 當然, 确实, 確實, 的确, 的確, 知道, 我知道, 我明白, 懂, 我懂, 了解, 瞭解, 理解, 收到,
    有道理, 很有道理, 说得对, 說得對, 你说得对, 你說得對, 原来如此, 原來如此, 这样啊, 這樣啊, 是这样, 是這樣, 没问题, 沒問題, 很好, 太好了,
    +了, +啊, +呀, +吧, +啦 |
    谢谢, 謝謝, 多谢, 多謝, 感谢, 感謝, 非常感谢, 非常感謝, 谢了, 謝了, +你, +您 | 不是, 不对, 不對, 没有, 沒有`,
  zu: 'yebo, kulungile | ngiyezwa, ngiyaqonda, ngiyabona, impela, kunjalo | ngiyabonga, siyabonga, +kakhulu | cha* | linda*, ima*',
};
